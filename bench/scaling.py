"""Sets one very large run beside a run of the usual size, both recorded and analysed."""
from harness import MIB, Run, Workload, analysed, interleaved, print_table, print_target, recorded, synthetic


def compare_with_usual(title: str, large: Workload) -> tuple[Run, Run]:
    """Prints the table and the targets on time. Returns the large recording's run and its analysis."""
    small = synthetic("cycle", 20_000_000)
    usual = interleaved(lambda: recorded(small, watch=True), lambda: analysed(watch=True))
    unusual = [recorded(large, watch=True), analysed(watch=True)]

    def nanoseconds(runs: list[Run]) -> list[float]:
        return [run.wall * 1e9 / runs[0].events for run in runs]

    print_table(["Run", "Events (M)", "Recording (ns an event)", "Overview (ns an event)", "Collector (MiB)",
                 "Analyzer (MiB)"],
                ([name, runs[0].events / 1e6, *nanoseconds(runs), *(run.peak_rss / MIB for run in runs)]
                 for name, runs in (("usual", usual), (title, unusual))))
    for step, figure, base in zip(("Recording", "Overview"), nanoseconds(unusual), nanoseconds(usual)):
        print_target(f"{step} time for each event over the usual", figure / base, 1.5)
    return unusual[0], unusual[1]
