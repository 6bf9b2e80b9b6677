// Runs the SQL of the last argument on a database in memory.
#include <stdio.h>

#include "sqlite3.h"

static int print_row(void *out, int count, char **values, char **names) {
  for (int i = 0; i < count; i++) fprintf(out, "%s=%s\n", names[i], values[i] ? values[i] : "null");
  return 0;
}

int main(int argc, char **argv) {
  sqlite3 *database;
  sqlite3_open(":memory:", &database);
  int status = sqlite3_exec(database, argv[argc - 1], print_row, stdout, NULL);
  sqlite3_close(database);
  return status;
}
