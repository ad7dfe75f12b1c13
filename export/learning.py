"""What every network's training shares: the loop with its schedule and checkpoints, and weight files."""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from edgekit.cards import SHIPPED, Model
from edgekit.errors import InputError

WEIGHTS_NAME = "weights.safetensors"
CHECKPOINT_NAME = "checkpoint.pt"
_CHECKPOINT_EVERY_S = 30
_WARM_UP = 0.03

Losses = Callable[[torch.device, int], Iterator[torch.Tensor]]
"""Given the device and the first step's number, yields the net's loss on one batch after another."""


@dataclass(frozen=True)
class Plan:
    steps: int
    batch: int
    learning_rate: float
    seed: int = 0
    minutes: float | None = None
    """If set, the schedule is squeezed to end by then, and the result depends on the machine's speed."""


def weights_of(model: Model) -> Path:
    """Shipped weights are kept out of the runtime package; a user's lie beside the model."""
    path = model.folder / WEIGHTS_NAME
    if model.folder.parent.parent == SHIPPED:
        path = Path(__file__).parent / "weights" / f"{model.card.task}-{model.folder.name}.safetensors"
    if not path.exists():
        raise InputError(f"{model.folder}: has no weights to train on from")
    return path


def checkpoint_of(folder: Path, *job: object) -> Path:
    """Named after a job's data and first weights, so that it never goes on from a job that had others."""
    return folder / f"{zlib.crc32(repr(job).encode()):08x}-{CHECKPOINT_NAME}"


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the processor is faster at that. An older torch cannot tell, and keeps to float32."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.autocast(
        device.type, torch.bfloat16, device.type == "cuda" or bool(capabilities.get("avx512_bf16"))
    )


def save_weights(net: torch.nn.Module, path: Path) -> None:
    """Half precision, which is small enough to keep under version control and enough to train on from."""
    state = net.state_dict().items()
    save_file({name: (v.half() if v.dim() > 1 else v).cpu().contiguous() for name, v in state}, path)


def load_weights(net: torch.nn.Module, path: Path) -> None:
    try:
        net.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: not the weights of this net") from error


class _Muon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024), which evens out the directions in each layer's step, scaled as Adam's are.

    torch's own takes no convolutions. Biases and gains get Adam's step.
    """

    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__(net.parameters(), {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for weights in self.param_groups[0]["params"]:
            state, slope = self.state[weights], weights.grad
            if not state:
                state.update(mean=torch.zeros_like(slope), square=slope.square())
            state["mean"].lerp_(slope, 0.1)
            if weights.dim() < 2:
                weights.addcdiv_(
                    state["mean"], state["square"].lerp_(slope.square(), 0.02).sqrt() + 1e-8, value=-rate
                )
                continue
            matrix = slope.lerp(state["mean"], 0.9).reshape(len(weights), -1)
            matrix = matrix / (matrix.norm() + 1e-7)
            for _ in range(5):  # Newton-Schulz steps towards the nearest orthogonal matrix
                gram = matrix @ matrix.T
                matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
            weights.mul_(1 - 0.1 * rate).sub_(
                matrix.view(weights.shape), alpha=0.2 * rate * max(matrix.shape) ** 0.5
            )


def fit(
    net: torch.nn.Module, losses: Losses, plan: Plan, checkpoint: Path, report: Callable[[str], None]
) -> None:
    """Trains on a GPU if there is one, going on from `checkpoint` if that exists."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    net.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = _Muon(net)
    step, spent_s, done = 0, 0.0, 0.0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        if saved["plan"] != asdict(plan) or saved["net"].keys() != net.state_dict().keys():
            raise InputError(f"{checkpoint}: is from a run with other settings; repeat those, or delete it")
        net.load_state_dict(saved["net"])
        optimizer.load_state_dict(saved["optimizer"])
        step, spent_s, done = saved["step"], saved["spent_s"], saved["done"]
    torch.manual_seed(plan.seed + step)
    recent: list[torch.Tensor] = []
    first_step, last_at, saved_at = step, 0.0, time.monotonic()
    for loss in losses(device, step):
        rise = min(1, max(done, 1 / plan.steps, 0.02 * _WARM_UP) / _WARM_UP)
        for group in optimizer.param_groups:
            group["lr"] = plan.learning_rate * rise * (0.5 + 0.5 * math.cos(math.pi * done))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 2.0)
        optimizer.step()
        recent.append(loss.detach())
        now = time.monotonic()
        spent_s += now - last_at if step > first_step else 0  # the first step is spent on choosing kernels
        step, last_at = step + 1, now
        done = max(step / plan.steps, spent_s / (60 * plan.minutes) if plan.minutes else 0)
        if done < 1 and now - saved_at < _CHECKPOINT_EVERY_S:
            continue
        if not math.isfinite(mean_loss := torch.stack(recent).mean().item()):
            raise InputError("training has diverged; lower the learning rate")
        report(f"{min(done, 1):4.0%}  step {step}  loss {mean_loss:.3f}")
        if done >= 1:
            break
        state = {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "plan": asdict(plan)}
        torch.save({**state, "step": step, "spent_s": spent_s, "done": done}, checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        saved_at, recent = now, []
    net.cpu().eval()
