// Running at full speed through code that shows nothing new.
#pragma once
#include "sites.h"

// Runs until the innermost call ends.
void skip_call(void);
// Runs until the innermost call ends or leaves the loop that `branch` closes.
void skip_loop(const struct site *branch);

// Wine ends an x64 exception in the system call NtContinue, which loads every register.
// `pc` is its stub's address.
void skip_set_nt_continue(u64 pc);
// If the thread is at that stub, runs to where it lands and returns true.
bool skip_nt_continue(void);
