import copy
import sys
from importlib.resources import files
from itertools import islice

import torch
import torch_npu
from rich import box, progress
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from foothill import clients
from foothill.demo.hidden_bugs import show_hidden_bugs
from foothill.demo.model import Transformer, sample, train
from foothill.demo.speed.load import load_complaint
from foothill.demo.speed.operators import CASES
from foothill.demo.speed.results import measure, table_of
from foothill.demo.speed.timing import level_the_field

# Rounding differences grow as training goes on, so only the first steps can be compared.
COMPARED_STEPS, TOLERANCE = 20, 1e-3
SHOWN_STEPS = (1, 2, 5, 10, COMPARED_STEPS)
PROMPT, SAMPLED_CHARACTERS = "Foothill is ", 230
SHOWN_CASES = (
    "8192x1024",
    "8x1000x1024 +24 rows",
    "1048576x8 take 3",
    "512 of 4x32x1280x128",
    "2x1300x16x128",
)
ROUNDS = 3

console = Console(highlight=False)


def train_with_progress(model: Transformer, codes: torch.Tensor, steps: int) -> list[float]:
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    losses = []
    with progress.Progress("", *columns, "{task.description}", console=console, refresh_per_second=5) as bar:
        task = bar.add_task("", total=steps)
        for loss in train(model, codes, steps):
            losses.append(loss)
            bar.update(task, advance=1, description=f"loss {losses[0]:.3f} -> {loss:.3f}")
    return losses


def show_training(model: Transformer, codes: torch.Tensor, steps: int) -> bool:
    """Leaves the model trained, on npu:0. Returns whether its losses were the CPU's."""
    count = sum(parameter.numel() for parameter in model.parameters())
    console.print(
        f"\n[bold]Training a transformer of {count:,} weights on {len(codes):,} characters, on npu:0"
    )
    on_cpu = list(islice(train(copy.deepcopy(model), codes, steps), COMPARED_STEPS))
    on_npu = train_with_progress(model.to("npu:0"), codes, steps)
    gaps = [abs(a - b) for a, b in zip(on_npu, on_cpu)]
    table = Table("step", "loss on npu:0", "loss on cpu", "gap", box=box.SIMPLE_HEAD, pad_edge=False)
    for step, (npu, cpu, gap) in enumerate(zip(on_npu, on_cpu, gaps), start=1):
        if step in SHOWN_STEPS:
            table.add_row(str(step), f"{npu:.6f}", f"{cpu:.6f}", f"{gap:.0e}")
    matches = all(gap <= TOLERANCE for gap in gaps)
    verdict = "[green]The loss matches" if matches else "[bold red]WRONG: the loss differs from"
    console.print(table, f" {verdict} the CPU's over the first {len(gaps)} steps.")
    return matches


def show_operators() -> bool:
    """Returns whether every result was right."""
    console.print("\n[bold]Five operators, checked and timed beside PyTorch's best CPU recipe")
    cases = [case for case in CASES if case.label in SHOWN_CASES]
    ready = [case for case in cases if clients.is_installed(case.client)]
    complaint = load_complaint()
    with console.status("Measuring", refresh_per_second=1):
        results = [measure(case, torch.bfloat16, ROUNDS) for case in ready]
    complaint = complaint or load_complaint()
    console.print(table_of(results, with_times=not complaint))
    if complaint:
        console.print(f" {complaint}, so no times are given.\n")
    for case in cases:
        if case not in ready:
            command = clients.install_command(case.client)
            console.print(
                f" {case.operator} needs {case.client}:\n  {command}\n", markup=False, soft_wrap=True
            )
    return all(result.is_right for result in results)


def show_sample(model: Transformer, alphabet: list[str]) -> None:
    codes = islice(sample(model, [alphabet.index(character) for character in PROMPT]), SAMPLED_CHARACTERS)
    console.print("[bold]What the transformer writes\n")
    console.print(Padding.indent(f"[dim]{PROMPT}[/]{''.join(alphabet[code] for code in codes)}...", 1))


def main(steps: int) -> bool:
    console.print(
        f"npu:0 is an {torch_npu.npu.get_device_name(0)}, played by {level_the_field()}", markup=False
    )
    text = " ".join(files("foothill.demo").joinpath("story.txt").read_text("utf-8").split())
    alphabet = sorted(set(text))
    torch.manual_seed(0)
    model = Transformer(len(alphabet))
    trained = show_training(model, torch.tensor([alphabet.index(character) for character in text]), steps)
    computed = show_operators()
    show_sample(model, alphabet)
    found = show_hidden_bugs(console)
    return trained and computed and found


sys.exit(0 if main(int(sys.argv[1])) else 1)
