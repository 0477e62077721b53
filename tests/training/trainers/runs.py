"""Trains under Lightning, Trainer and Accelerate, on one rank and on two, and saves what each saw.

Usage: runs.py FOLDER PORT. The ranks are forked, since the imports take most of the time.
"""

import gc
import json
import multiprocessing.connection
import os
import sys
import warnings
from pathlib import Path

import lightning
import torch
import transformers
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import corrie

FOLDER, PORT = Path(sys.argv[1]), sys.argv[2]
EPOCHS, GLOBAL_BATCH = 3, 8
Trainer = corrie.with_loaders(transformers.Trainer)


def numbered(sample):
    return {"number": int(sample["key"][4:8]), "label": sample["label"], "key": sample["key"]}


class Model(lightning.LightningModule):
    def __init__(self, make_loader=None):
        super().__init__()
        self.linear, self.seen, self.validated = torch.nn.Linear(1, 3), [], []
        self.train_dataloader = make_loader or self.train_dataloader

    def forward(self, number, labels):
        (self.seen if self.training else self.validated).append(number.tolist())
        logits = self.linear(number[:, None] / 50)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "number": number}

    def training_step(self, batch):
        return self(torch.as_tensor(batch["number"]), torch.as_tensor(batch["label"]))["loss"]

    validation_step = predict_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self):
        (FOLDER / f"seen-{self.global_rank}-{os.getppid()}").write_text(json.dumps(self.seen))


def refusal(work):
    try:
        work()
    except corrie.InvalidInputError as error:
        return str(error)


def warned(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return " ".join(str(warning.message) for warning in caught)


def fit(given, ranks, saves=None, resume=None, val=None, every=8, **options):
    """Returns the model. `saves` names the checkpoints, made at `every` steps and at each epoch."""
    each = [{"every_n_train_steps": every, "filename": "{step}"}, {"filename": "{epoch}"}]
    trainer = lightning.Trainer(
        **{"max_epochs": EPOCHS, "strategy": "ddp" if ranks > 1 else "auto"} | options,
        accelerator="cpu",
        devices=ranks,
        callbacks=[ModelCheckpoint(FOLDER / saves, save_top_k=-1, **o) for o in each if saves],
        enable_checkpointing=bool(saves),
        enable_model_summary=False,
        enable_progress_bar=False,
        logger=False,
        num_sanity_val_steps=0,
    )
    model = Model(given if callable(given) else None)
    path = resume and FOLDER / f"{resume}.ckpt"
    trainer.fit(model, None if callable(given) else given, val, ckpt_path=path)
    return model


def under_lightning(loader, early, mixture, ranks):
    ways = {
        "loader": early.pop,
        "dataloader": lambda: early.pop().dataloader(),
        "workers": lambda: loader().dataloader(num_workers=3 - ranks, persistent_workers=True),
        "hook": lambda: loader,
    }
    for way, given in ways.items():
        saves = f"{way}-{ranks}"
        yield way, fit(given(), ranks, saves, every=1 if way == "loader" else 8).seen
        yield f"{way} from 8", fit(given(), ranks, resume=f"{saves}/step=8").seen
    for name in ("step=6", "step=11", "epoch=0"):
        yield name, fit(loader(), ranks, resume=f"loader-{ranks}/{name}").seen
    by_steps = {"max_steps": 18, "max_epochs": -1}
    for name in ("step=6", "epoch=0"):
        yield (
            f"{name} by steps",
            fit(loader(), ranks, resume=f"loader-{ranks}/{name}", **by_steps).seen,
        )
    yield "from two ranks", fit(loader(), ranks, resume="loader-2/step=8").seen

    stopped = fit(loader(), ranks, max_steps=8)
    stopped.trainer.save_checkpoint(FOLDER / f"stopped-{ranks}.ckpt")
    again = fit(loader(), ranks, resume=f"stopped-{ranks}", **by_steps)
    yield "stopped", stopped.seen + again.seen

    checked = {"val": DataLoader(early.pop(), batch_size=None), "val_check_interval": 2}
    yield "validated", fit(loader(), ranks, f"val-{ranks}", **checked).validated[:6]
    yield "validated from 8", fit(loader(), ranks, resume=f"val-{ranks}/step=8", **checked).seen
    yield "mixture", fit(mixture(), ranks, f"mixture-{ranks}").seen
    yield "mixture from 8", fit(mixture(), ranks, resume=f"mixture-{ranks}/step=8").seen
    yield "stock", refusal(lambda: fit(DataLoader(loader(), batch_size=None), ranks))


def hugging_face(given, saves, kind=Trainer, val=None, **options):
    args = transformers.TrainingArguments(
        FOLDER / saves,
        **{"num_train_epochs": EPOCHS, "save_steps": 4, "use_cpu": True} | options,
        report_to=[],
        disable_tqdm=True,
        ddp_backend="gloo" if "RANK" in os.environ else None,
    )

    def metrics(result):
        return {"numbers": sorted(result.predictions.tolist())}

    return kind(Model(), args, train_dataset=given, eval_dataset=val, compute_metrics=metrics)


def under_trainer(loader, early, mixture, ranks):
    def train(given, saves, resume=None, **options):
        trainer = hugging_face(given, f"trainer-{saves}-{ranks}", **options)
        trainer.train(resume and str(FOLDER / f"trainer-{resume}"))
        return trainer.model.seen

    yield "loader", train(early.pop(), "plain", eval_strategy="steps", eval_steps=5, val=loader())
    for step in (8, 12):
        yield f"from {step}", train(early.pop(), "again", f"plain-{ranks}/checkpoint-{step}")
    yield "from two ranks", train(loader(seed=9), "again", "plain-2/checkpoint-8")
    fours = {"gradient_accumulation_steps": 4, "save_steps": 1}
    yield "by fours", train(loader(), "fours", **fours)
    yield (
        "by fours from 10",
        train(loader(), "again", f"fours-{ranks}/checkpoint-3", **fours, dataloader_num_workers=1),
    )
    yield "mixture", train(mixture(), "mixture")
    yield "mixture from 8", train(mixture(), "again", f"mixture-{ranks}/checkpoint-8")
    yield "changed", refusal(lambda: train(loader(), "again", f"fours-{ranks}/checkpoint-3"))
    yield "other ranks", refusal(lambda: train(loader(rank=0, world_size=4), "again"))

    trainer = hugging_face(None, "unused", val={"pets": early.pop()})
    yield "evaluated", trainer.evaluate()["eval_pets_numbers"]
    yield "predicted", trainer.predict(loader()).predictions.tolist()

    class ByHand(transformers.Trainer):
        def get_train_dataloader(self):
            return DataLoader(self.train_dataset, batch_size=None)

    stock = {"kind": transformers.Trainer}
    yield "stock", refusal(lambda: train(loader(), "again", **stock))
    yield "stock resume", refusal(lambda: train(loader(), "again", "plain-2/checkpoint-8", **stock))
    yield "stock evaluation", refusal(hugging_face(None, "unused", val=loader(), **stock).evaluate)
    yield "stock by hand", refusal(lambda: train(loader(), "again", kind=ByHand))


def under_accelerate(loader, early, mixture, ranks):
    accelerator = Accelerator(cpu=True)
    yield "dataloader", refusal(lambda: list(accelerator.prepare(loader().dataloader())))
    yield "stock", refusal(lambda: list(accelerator.prepare(DataLoader(loader(), None))))
    prepared, seen = accelerator.prepare(loader()), []

    def train():
        for epoch in range(EPOCHS):
            prepared.set_epoch(epoch)
            seen.extend(batch["number"].tolist() for batch in prepared)

    yield "with set_epoch", warned(train)
    yield "loader", seen
    yield "without set_epoch", warned(lambda: iter(prepared))
    yield "made early", warned(lambda: iter(early.pop()))


def run(rank, ranks):
    pets = corrie.connect().ref("main").dataset("pets")
    few = pets.filter(keys=json.loads((FOLDER / "keys").read_text()))

    def loader(of=few, **options):
        return of.loader(GLOBAL_BATCH // ranks, transform=numbered, **options)

    def mixture():
        return loader(corrie.mix([few, pets], [1, 1]), batches=6)

    early = [loader() for _ in range(12)]  # Before anything says that there are ranks.
    if ranks > 1:
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=PORT, LOCAL_WORLD_SIZE="2")
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    results = {
        under.__name__: dict(under(loader, early, mixture, ranks))
        for under in (under_lightning, under_trainer, under_accelerate)
    }
    (FOLDER / f"{rank}-of-{ranks}.json").write_text(json.dumps(results))


def run_forked_by_lightning():
    """Lightning's own launcher: the ranks inherit one loader, and its shared memory."""
    few = corrie.connect().ref("main").dataset("pets")
    few = few.filter(keys=json.loads((FOLDER / "keys").read_text()))
    loader = few.loader(GLOBAL_BATCH // 2, transform=numbered)
    fit(loader, 2, resume="loader-2/step=8", strategy="ddp_fork")
    seen = [json.loads((FOLDER / f"seen-{rank}-{os.getpid()}").read_text()) for rank in (0, 1)]
    (FOLDER / "forked.json").write_text(json.dumps(seen))


def together(*works):
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=work, args=args) for work, *args in works]
    for process in processes:
        process.start()
    multiprocessing.connection.wait([process.sentinel for process in processes])
    for process in processes:  # A rank may wait for good for one that has failed.
        process.join(30)
        process.kill()
    if any(process.exitcode != 0 for process in processes):
        sys.exit(1)


if __name__ == "__main__":
    gc.freeze()  # Trainer collects garbage at every run, and would walk all that was imported.
    together((run, 0, 2), (run, 1, 2))
    together((run, 0, 1))
    together((run_forked_by_lightning,))
