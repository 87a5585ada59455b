"""make demo: CPU time for a handshake against load, in unmodified nginx and with batchrsa."""

import chart
from bench_load import (
    BATCHING,
    ORDINARY,
    UNMODIFIED,
    Level,
    build_cpu_table,
    measure_levels,
    start_servers,
)
from common import NATIVE, Bench, machine
from harness import BUILD, KeyStore, run, short_folder
from servers import Server, ServerGroup

BAR_WIDTH = 36


def show_request(server: Server) -> None:
    url, certificate = f"https://localhost:{server.port}/", next(server.trusted.glob("*.crt"))
    page = run("curl", "-4sS", "--noproxy", "*", "--cacert", certificate, url).text
    print(f"\n$ curl {url}    # nginx, with its key in batchrsad\n{page}", flush=True)


def show_saving(level: Level) -> None:
    print(f"\nAt half load ({level.rate:,} handshakes a second), with default settings:\n")
    costs = {name: level.samples[name].cpu_us for name in (UNMODIFIED, *BATCHING)}
    for name, cpu_us in costs.items():
        bar = "█" * round(BAR_WIDTH * cpu_us / max(costs.values()))
        line = f"  {name:13} {bar:{BAR_WIDTH}} {cpu_us:5,.0f} µs"
        if name != UNMODIFIED:
            saving = level.get_saving(name)
            line += f"  {abs(saving):.0%} {'less' if saving >= 0 else 'more'} CPU"
        print(line)


def main() -> None:
    print(f"Measuring on {machine()}. It takes about a minute.", flush=True)
    levels = []
    with short_folder() as directory:
        bench = Bench(NATIVE, KeyStore(directory), directory, seconds=0.35)
        with ServerGroup(bench) as group:
            servers = start_servers(group)
            show_request(servers[ORDINARY])
            for level in measure_levels(bench, servers):
                print(f"Measured: {level.label.lower()}", flush=True)
                levels.append(level)
    table = build_cpu_table(levels)
    chart_path = BUILD / "load.svg"
    chart_path.write_text(chart.draw_charts({table.name: table})[chart_path.name])
    print(f"\n{table.title}:\n\n{table.markdown()}\n")
    print(f"100% is what unmodified nginx serves on one core. The chart is in {chart_path}.")
    show_saving(next(level for level in levels if level.percent == 50))


if __name__ == "__main__":
    main()
