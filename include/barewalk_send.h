/* Sends the reports that barewalk has saved to `barewalk collect`, Sentry or Bugsink.
 *
 * Link libbarewalk_send.so or barewalk_send.dll. Text is UTF-8.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef BAREWALK_SEND_H
#define BAREWALK_SEND_H

#include "barewalk.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Send each report's minidump too. It holds the stacks' contents, and is not cleaned. */
#define BAREWALK_SEND_MINIDUMPS 1u
/* Return only when every report has been tried, with EAGAIN if one is left unsent. */
#define BAREWALK_SEND_WAIT 2u

/* What `consent` answers: ask again next time; send it; never send it. */
#define BAREWALK_POSTPONE 0
#define BAREWALK_ALLOW 1
#define BAREWALK_REFUSE 2

/* Start from BAREWALK_SEND_OPTIONS_INIT. The strings are copied. */
typedef struct barewalk_send_options {
    /* sizeof(barewalk_send_options), by which later versions know which fields are there. */
    size_t size;
    /* Like https://KEY@crashes.example.org/1. */
    const char *dsn;
    /* As given to barewalk_install. BAREWALK_REPORT_DIR in the environment overrides it here too. */
    const char *report_dir;
    /* Any of the flags above. */
    unsigned flags;
    /* Is shown each report as it would be sent, as text and as JSON. It runs on the sending thread,
     * and may take its time. It must not throw. It and `context` must stay valid until the process
     * has ended, also while static objects are destroyed. NULL allows every report. */
    int (BAREWALK_CALL *consent)(const char *text, const char *json, void *context);
    void *context;
} barewalk_send_options;

#define BAREWALK_SEND_OPTIONS_INIT {sizeof(barewalk_send_options), NULL, NULL, 0, NULL, NULL}

/* Sends the folder's unsent reports on a new thread, and returns at once. The program may exit at any
 * time; what is unsent then goes next time. The library stays mapped afterwards. Gives 0, or EINVAL
 * without a valid DSN or a folder, or the system's error number.
 *
 * The thread reads the environment and opens files, so call this after any setenv, fork or closefrom
 * of the program's start. It trusts the environment's proxy and certificates, so it does not suit a
 * setuid program. */
int BAREWALK_CALL barewalk_send_earlier_reports(const barewalk_send_options *options);

#ifdef __cplusplus
}
#endif

#endif
