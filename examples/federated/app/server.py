"""What the server runs: Flower's FedAvg. It sees no data."""

import json
from pathlib import Path

from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

import lite
from lite.federated import CheckedStrategy, load_record, to_record

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    folder = Path(str(config["folder"]))
    strategy = FedAvg(
        fraction_evaluate=0,
        min_train_nodes=int(config["clients"]),
        train_metrics_aggr_fn=lambda replies, _: MetricRecord({"clients": len(replies)}),
    )
    with lite.LiteSession(folder / "start.lite", lite.Context(threads=1), lite.TrainConfig()) as session:

        def export(number: int, arrays: ArrayRecord) -> None:
            load_record(session, arrays)
            session.export(folder / f"round-{number}.lite")

        result = CheckedStrategy(strategy).start(
            grid, to_record(session), int(config["rounds"]), float(config["timeout"]), evaluate_fn=export
        )
    clients = {number: metrics["clients"] for number, metrics in result.train_metrics_clientapp.items()}
    (folder / "clients.json").write_text(json.dumps(clients))
