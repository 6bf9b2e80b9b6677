// Arguments: the DSN, the folder, and the answer to give. Without one it sends in the background,
// and exits when its input ends.
#include <barewalk_send.h>
#include <stdio.h>
#include <stdlib.h>

static int BAREWALK_CALL ask(const char *text, const char *json, void *answer) {
  printf("%s%s\n", text, json);
  return atoi(answer);
}

int main(int count, char **words) {
  barewalk_send_options options = BAREWALK_SEND_OPTIONS_INIT;
  options.dsn = words[1];
  options.report_dir = words[2];
  if (count > 3) options.flags = BAREWALK_SEND_WAIT, options.consent = ask, options.context = words[3];
  int error = barewalk_send_earlier_reports(&options);
  getchar();
  return error;
}
