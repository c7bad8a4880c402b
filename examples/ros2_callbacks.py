"""Find the slowest callbacks of a ROS 2 trace, and plot how long each call took.

usage: python examples/ros2_callbacks.py TRACE [PLOT.png]      (needs tracemill[sql] and matplotlib)
"""

import sys

import matplotlib.pyplot as plt
import tracemill

SLOWEST = """
    with worst as (select name, max(dur) as longest from spans group by name order by longest desc limit 5)
    select name, longest / 1e6, list(ts order by ts), list(dur / 1e6 order by ts)
    from spans join worst using (name) group by all order by 2 desc
"""


def main(path: str, plot: str = "callbacks.png") -> None:
    # A callback's span is named after the symbol that rclcpp registered for it.
    trace = tracemill.open(path, event=["ros2:callback_*", "ros2:rclcpp_callback_register*"])
    rows = tracemill.sql(SLOWEST, trace).fetchall()
    start = min((times[0] for _, _, times, _ in rows), default=0)
    figure, axes = plt.subplots(figsize=(10, 5), layout="constrained")
    for name, longest, times, durations in rows:
        print(f"{longest:10.3f} ms at most, {len(times):6} calls  {name!r}")
        label = (name if len(name) < 100 else name[:99] + "…").replace("$", r"\$")
        axes.plot([(time - start) / 1e9 for time in times], durations, ".", label=label)
    axes.set(xlabel="seconds from the first call", ylabel="duration (ms)", yscale="log", title="Slowest callbacks")
    figure.legend(loc="outside lower center", fontsize="small")
    figure.savefig(plot)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
