"""The training loop of both caption nets, with checkpoints."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from edgekit.errors import InputError
from edgekit_export.captions.batches import make_batches
from edgekit_export.captions.generator.materials import Materials
from edgekit_export.captions.nets import Net

_CHECKPOINT_EVERY_S = 30
_WARM_UP = 0.03


@dataclass(frozen=True)
class Plan:
    steps: int
    batch: int
    learning_rate: float
    seed: int = 0
    minutes: float | None = None
    """If set, the schedule is squeezed to end by then, and the result depends on the machine's speed."""


def save_weights(net: Net, path: Path) -> None:
    """Half precision, which is small enough to keep under version control and enough to train on from."""
    state = net.state_dict().items()
    save_file({name: (v.half() if v.dim() > 1 else v).cpu().contiguous() for name, v in state}, path)


def load_weights(net: Net, path: Path) -> None:
    try:
        net.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: not the weights of this net") from error


def _rate_share(done: float) -> float:
    return min(1, 0.02 + done / _WARM_UP) * (0.5 + 0.5 * math.cos(math.pi * done))


def fit(
    net: Net, materials: Materials, plan: Plan, checkpoint: Path, report: Callable[[float, int, float], None]
) -> None:
    """Trains on a GPU if there is one, going on from `checkpoint` if that exists.

    `report` gets the share done, the step and the recent loss, at each checkpoint.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    on_gpu = device.type == "cuda"
    fast_bfloat16 = on_gpu or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    torch.backends.cudnn.benchmark = True
    net.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    groups = [
        {"params": [p for p in net.parameters() if p.dim() > 1], "weight_decay": 0.05},
        {"params": [p for p in net.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    step, spent_s, done = 0, 0.0, 0.0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        if saved["plan"] != asdict(plan) or saved["net"].keys() != net.state_dict().keys():
            raise InputError(f"{checkpoint}: is from a run with other settings; repeat those, or delete it")
        net.load_state_dict(saved["net"])
        optimizer.load_state_dict(saved["optimizer"])
        step, spent_s = saved["step"], saved["spent_s"]
    torch.manual_seed(plan.seed + step)
    # On a CPU the net's own steps need every core.
    workers = max(1, (os.cpu_count() or 1) - 2) if on_gpu else 0
    batches = make_batches(
        materials, seed=plan.seed, first_step=step, size=plan.batch, device=device, workers=workers
    )
    saved_at = time.monotonic()
    started_at = saved_at - spent_s
    losses = []
    while done < 1:
        for group in optimizer.param_groups:
            group["lr"] = plan.learning_rate * _rate_share(max(done, step / plan.steps))
        with torch.autocast(device.type, torch.bfloat16, enabled=fast_bfloat16):
            loss = net.loss(*next(batches))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 2.0)
        optimizer.step()
        losses.append(loss.detach())
        step, now = step + 1, time.monotonic()
        done = max(step / plan.steps, (now - started_at) / (60 * plan.minutes) if plan.minutes else 0)
        if done < 1 and now - saved_at > _CHECKPOINT_EVERY_S:
            state = {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "plan": asdict(plan)}
            torch.save({**state, "step": step, "spent_s": now - started_at}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
        if done >= 1 or now - saved_at > _CHECKPOINT_EVERY_S:
            report(min(done, 1), step, torch.stack(losses).mean().item())
            saved_at, losses = now, []
    net.cpu().eval()
