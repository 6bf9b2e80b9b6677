// Runs the Lua script that the last argument names.
#include "lauxlib.h"
#include "lualib.h"

int main(int argc, char **argv) {
  lua_State *state = luaL_newstate();
  luaL_openlibs(state);
  return luaL_dofile(state, argv[argc - 1]);
}
