// Logs one custom event that is text, and one that is not.
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

[[clang::xray_always_instrument]] static void log_events() {
  __xray_customevent("query=3", 7);
  __xray_customevent("\xff\x01", 2);
}

int main() {
  __xray_log_select_mode("xray-fdr");
  __xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0");
  __xray_patch();
  log_events();
  __xray_log_finalize();
  __xray_log_flushLog();
}
