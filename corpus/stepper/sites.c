#include "sites.h"

#include <string.h>

enum { TABLE_BITS = 22, TABLE_SIZE = 1 << TABLE_BITS, MAX_PREFIXES = 13 };

static struct site table[TABLE_SIZE];
u64 site_count, step_count;

static bool is_prefix(uint8_t byte) {
  return memchr("\x66\x67\xf2\xf3\x2e\x3e\x64\x65", byte, 8) || (tracee_word_bytes() == 8 && byte >> 4 == 4);
}

static int32_t signed_32(const uint8_t *bytes) {
  int32_t value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

static void set_branch(struct site *site, u64 fall_through, int64_t displacement) {
  site->fall_through = fall_through;
  site->target = fall_through + displacement;
}

static struct site decode(u64 pc) {
  struct site site = {.pc = pc};
  uint8_t code[24] = {0}, *at = code;
  tracee_read(pc, code, 16);
  while (at < code + MAX_PREFIXES && is_prefix(*at)) at++;
  int extension = at[1] >> 3 & 7;
  u64 opcode_pc = pc + (at - code);
  if (*at == 0xe8 && memcmp(at + 1, "\0\0\0\0", 4)) site.kind = CALL;  // `call next` only reads the pc.
  else if (*at == 0xff && extension == 2) site.kind = CALL;
  else if (*at == 0xff && extension == 4) site.kind = INDIRECT_JUMP;
  else if (*at == 0xc3 || *at == 0xc2) site.kind = RETURN;
  else if (*at == 0x9c) site.pushes_flags = true;
  else if (*at >> 4 == 7) set_branch(&site, opcode_pc + 2, (int8_t)at[1]);
  else if (*at == 0x0f && at[1] >> 4 == 8) set_branch(&site, opcode_pc + 6, signed_32(at + 2));
  else if (memchr(code, 0xf3, at - code) && memchr("\xa4\xa5\xaa\xab", *at, 4)) set_branch(&site, opcode_pc + 1, pc - opcode_pc - 1);
  return site;
}

static struct site *place_of(u64 pc) {
  size_t index = pc * 0x9e3779b97f4a7c15u >> (64 - TABLE_BITS);
  while (table[index].pc && table[index].pc != pc) index = (index + 1) % TABLE_SIZE;
  return &table[index];
}

struct site *site_at(u64 pc) {
  struct site *site = place_of(pc);
  if (site->pc) return site;
  if (++site_count > TABLE_SIZE / 2) tracee_finish(0);
  *site = decode(pc);
  return site;
}

bool site_was_reached(u64 pc) { return place_of(pc)->pc; }

struct site *site_of_escape(u64 pc) {
  struct site *site = place_of(pc);
  return site->is_escape ? site : NULL;
}

void site_mark_escape(struct site *site) {
  if (site->is_escape) return;
  site->is_escape = true;
  site->first_byte = tracee_patch(site->pc, BREAKPOINT);
}

void site_execute(struct site *site) {
  if (site->is_escape) tracee_patch(site->pc, site->first_byte);
  tracee_step();
  step_count++;
  // Stepping sets the trap flag, which is the lowest bit of the flags' second byte. If a copy were
  // loaded later, as Wine does when an exception is caught, the program would trap at every instruction.
  if (site->pushes_flags) tracee_patch(regs.rsp + 1, tracee_read_word(regs.rsp) >> 8 & ~1);
  if (site->is_escape) tracee_patch(site->pc, BREAKPOINT);
}
