/* barewalk: crash reports and stack capture that need no symbols, frame pointers or unwind tables.
 *
 * Link libbarewalk.so, libbarewalk.a or barewalk.dll. Any thread may call any function. One that
 * returns int gives 0 on success, and else EINVAL or the system's error number. Text is UTF-8.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef BAREWALK_H
#define BAREWALK_H

#include <stddef.h>

#ifdef _WIN32
#define BAREWALK_CALL __cdecl
#else
#define BAREWALK_CALL
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Save a minidump beside each JSON report. Unlike the JSON, it holds the stacks' contents. */
#define BAREWALK_MINIDUMP 1u
/* Linux: report before an earlier signal handler runs. For handlers that call _exit; faults that
 * they recover from are reported too. */
#define BAREWALK_REPORT_FIRST 2u
/* Hook nothing: the options only serve barewalk_report. */
#define BAREWALK_NO_HANDLERS 4u

/* Start from BAREWALK_OPTIONS_INIT. Zero is each field's default. The strings are copied. */
typedef struct barewalk_options {
    /* sizeof(barewalk_options), by which later versions know which fields are there. */
    size_t size;
    /* Also save each report here as JSON. BAREWALK_REPORT_DIR in the environment overrides it. */
    const char *report_dir;
    /* The program's own version, for its reports. */
    const char *version;
    /* Keep at most this many reports in report_dir. The default is 100. The newest always stays,
     * and the oldest of the most repeated crash goes first. */
    unsigned max_reports;
    /* Any of the flags above. */
    unsigned flags;
    /* Likewise keep the files within this many bytes. The default is 100 MiB, or 1 MiB for each of
     * max_reports if that is more. */
    size_t max_bytes;
} barewalk_options;

#define BAREWALK_OPTIONS_INIT {sizeof(barewalk_options), NULL, NULL, 0, 0, 0}

/* From now on a crash prints its call stack on stderr, and the process ends as it would have
 * without barewalk. `options` may be NULL. A second call replaces the options. The library stays
 * mapped afterwards, so unloading it is harmless. */
int BAREWALK_CALL barewalk_install(const barewalk_options *options);

/* Gives the signals or exceptions back to their earlier handlers, and forgets the options. */
void BAREWALK_CALL barewalk_uninstall(void);

/* Prepares the calling thread so that its stack overflow can be reported. Only a thread that
 * barewalk did not see start needs it: on Linux one that did not come from pthread_create, or any
 * thread if the library was loaded with dlopen. */
int BAREWALK_CALL barewalk_thread_init(void);

/* Adds a key and its value to later reports, or changes the value. A NULL value removes the key.
 * Keys are cut to 128 bytes and values to 1,024. Gives ENOSPC if 128 other keys are in use. */
int BAREWALK_CALL barewalk_set_note(const char *key, const char *value);

/* Adds a line to the trail that later reports show; they have at least the last 100. It takes no
 * lock and does not allocate. `category` may be NULL, and is cut to 31 bytes; `message` to 256. */
int BAREWALK_CALL barewalk_add_breadcrumb(const char *category, const char *message);

/* Has the last 256 KiB of this file, as it is at the crash, saved beside each later report. The file
 * need not exist yet. Gives ENOSPC if eight other files are attached. On Linux, a report ends the
 * process's fcntl locks on the file, so do not attach one that the program locks that way. */
int BAREWALK_CALL barewalk_attach_file(const char *path);

/* Reports every thread as a crash would, and returns. `message` may be NULL. The other threads are
 * stopped for a moment; on Linux a call such as poll may then fail with EINTR there. It is not for
 * signal handlers. */
int BAREWALK_CALL barewalk_report_now(const char *message);

/* Promises that this thread will call again within so many milliseconds. 0 ends the promise, and so
 * does the thread's end. A broken promise gives one report, as barewalk_report_now does, and the
 * program carries on. Gives ENOSPC if 256 other living threads have made promises. */
int BAREWALK_CALL barewalk_heartbeat(unsigned milliseconds);

/* Calls `visit` with the path of each JSON report in the installed report folder, oldest first.
 * `visit` may delete the file. Its minidump has the same name, ending in ".dmp". */
int BAREWALK_CALL barewalk_earlier_reports(
    void(BAREWALK_CALL *visit)(const char *path, void *user), void *user);

/* Reports a crash from the program's own handler, and returns. On Linux, pass the siginfo_t and
 * the ucontext_t of a SA_SIGINFO handler; on Windows, a filter's ExceptionRecord and
 * ContextRecord. Without barewalk_install the report goes to stderr alone. */
void BAREWALK_CALL barewalk_report(const void *info, const void *context);

/* Stores up to `max` of the calling thread's return addresses, innermost first, and returns how
 * many. The first is this call's own, as with backtrace(3). It stops before a frame that would be
 * a guess. It needs no barewalk_install, no heap and no lock, and is safe in a signal handler. */
size_t BAREWALK_CALL barewalk_capture(void **pcs, size_t max);

/* As barewalk_capture, from a signal's ucontext_t or an exception's CONTEXT. The first entry is
 * the interrupted instruction. */
size_t BAREWALK_CALL barewalk_capture_from(const void *context, void **pcs, size_t max);

#ifdef __cplusplus
}
#endif

#endif
