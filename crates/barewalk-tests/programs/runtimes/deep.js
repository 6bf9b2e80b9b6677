// Spins at the bottom of a recursion. Argument: its depth.
/* eslint-env node */
const { writeSync } = require("fs");

function descend(depth, spins) {
  if (depth > 0) return descend(depth - 1, spins) + 1;
  if (spins) writeSync(1, "ready\n");
  while (spins);
  return 0;
}

for (let round = 0; round < 20000; round++) descend(20, false);
descend(Number(process.argv[2]), true);
