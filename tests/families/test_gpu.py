import pytest
import torch
from helpers import random_model, record_of, toy
from safetensors.torch import load_file

import hf_bpeatt
from hf_bpeatt.families.native.cuda_graphs import GraphedLoss, GridLoss
from hf_bpeatt.modeling.layers import set_dropout

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("bf16", [False, True])
def test_a_step_agrees_with_the_cpu(tokenizer, demo, bf16):
    pairs, model = demo["test"][:16], random_model(len(tokenizer)).float().train()
    batch = tokenizer(pairs["source"], text_target=pairs["target"], padding=True, return_tensors="pt")

    def step(device, autocast):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = model.to(device)(**batch.to(device), loss_only=True).loss
        return torch.cat([gradient.flatten().cpu() for gradient in torch.autograd.grad(loss, list(model.parameters()))])

    assert torch.cosine_similarity(step("cpu", False), step("cuda", bf16), dim=0) > 0.99


@pytest.mark.parametrize("rotary", [False, True])
def test_graphs_give_the_plain_gradients_as_batches_and_weights_change(tokenizer, demo, rotary):
    model = random_model(len(tokenizer), rotary_positions=rotary).float().cuda().train()
    graphed, weights = GraphedLoss(GridLoss(model, 0.1, 0)), list(model.parameters())
    for start, size in [(0, 16), (16, 5), (21, 15), (0, 16), (40, 5)]:
        pairs = demo["test"][start : start + size]
        batch = tokenizer(pairs["source"], text_target=pairs["target"], padding=True, return_tensors="pt").to("cuda")
        losses = [model(**batch, loss_only=True, smoothing=0.1, graphed_loss=each).loss for each in (None, graphed)]
        plain, replayed = ([loss, *torch.autograd.grad(loss, weights)] for loss in losses)
        torch.testing.assert_close(replayed, plain, atol=1e-4, rtol=1e-3)
        with torch.no_grad():
            torch._foreach_sub_(weights, plain[1:], alpha=0.1)
    assert len(graphed.graphs) < 5


def test_a_graph_draws_fresh_dropout_at_the_current_rate(tokenizer, demo):
    pairs, model = demo["test"][:16], random_model(len(tokenizer)).float().cuda().train()
    batch = tokenizer(pairs["source"], text_target=pairs["target"], padding=True, return_tensors="pt").to("cuda")
    graphed = GraphedLoss(GridLoss(model, 0, 0))
    for rate, distinct in [(0.0, 1), (0.3, 4), (0.0, 1)]:
        set_dropout(model, rate)
        assert len({model(**batch, loss_only=True, graphed_loss=graphed).loss.item() for _ in range(4)}) == distinct


def test_a_resumed_run_ends_as_an_unbroken_one(corpus, tmp_path, interrupt_at):
    settings = toy(use_cpu=None, bf16=False, dropout=0.3, max_steps=12)
    hf_bpeatt.train(corpus, "de", "en", tmp_path / "whole", **settings)
    interrupt_at(5)
    with pytest.raises(KeyboardInterrupt):
        hf_bpeatt.train(corpus, "de", "en", tmp_path / "broken", **settings)
    hf_bpeatt.train(corpus, "de", "en", tmp_path / "broken", **settings)
    whole, broken = (
        load_file(tmp_path / name / "model.safetensors")["model.shared.weight"] for name in ("whole", "broken")
    )
    assert (whole - broken).abs().mean() < 1e-4  # A GPU adds in no fixed order.


@pytest.mark.parametrize("method", ["bpeatt", "bpeatt-plus", "wdpe-mass", "dpe", "sgmr"])
def test_a_run_trains_and_translates(corpus, tmp_path, method):
    hf_bpeatt.train(corpus, "de", "en", tmp_path, **toy(method=method, use_cpu=None, bf16=None))
    assert record_of(tmp_path)["scores"]["test"]["loss"] < 10


@pytest.mark.parametrize("settings", [{"lora": True}, {"method": "bpeatt"}])
def test_a_pretrained_model_is_fine_tuned(checkpoint, corpus, tmp_path, settings):
    hf_bpeatt.train(corpus, "de", "en", tmp_path, init_from=checkpoint("nllb"), max_steps=6, **settings)
    assert record_of(tmp_path)["scores"]["test"]["bleu"] > 10


def test_translations_equal_the_cpus(good_model, demo):
    on_cpu, on_gpu = (
        hf_bpeatt.Translator.load(good_model, device=device).translate(demo["test"]["source"][:])
        for device in ("cpu", "cuda")
    )
    assert sum(map(str.__eq__, on_cpu, on_gpu, strict=False)) >= 0.99 * len(on_cpu)


def test_ctranslate2_translates_with_no_device_named(good_model, demo):
    lines = demo["test"]["source"][:]
    ours, theirs = (
        hf_bpeatt.Translator.load(good_model, engine=name).translate(lines) for name in ("torch", "ctranslate2")
    )
    assert sum(map(str.__eq__, ours, theirs, strict=False)) >= 0.99 * len(lines)
