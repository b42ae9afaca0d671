import pytest
import torch
from helpers import random_model, record_of, toy

import hf_bpeatt
from hf_bpeatt.families.native.graphs import RecordedLoss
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


@pytest.mark.parametrize("method", ["bpeatt", "bpeatt-plus", "wdpe-mass", "dpe", "sgmr"])
def test_a_run_trains_and_translates(corpus, tmp_path, method):
    hf_bpeatt.train(corpus, "de", "en", tmp_path, **toy(method=method, use_cpu=None, bf16=None))
    assert record_of(tmp_path)["scores"]["test"]["loss"] < 10


def test_translations_equal_the_cpus(good_model, demo):
    on_cpu, on_gpu = (
        hf_bpeatt.Translator.load(good_model, device=device).translate(demo["test"]["source"][:])
        for device in ("cpu", "cuda")
    )
    assert sum(map(str.__eq__, on_cpu, on_gpu)) >= 0.99 * len(on_cpu)


@pytest.mark.parametrize("bf16", [False, True])
def test_recorded_steps_equal_plain_ones_in_any_order_of_shapes(tokenizer, demo, bf16):
    model = random_model(len(tokenizer), rotary_positions=True, normalize_before=True).float().cuda().train()
    recorded = RecordedLoss(model, smoothing=0.1)
    for size in (9, 33, 10, 2, 33):
        pairs = demo["test"][size : 2 * size]
        batch = tokenizer(pairs["source"], text_target=pairs["target"], padding=True, return_tensors="pt").to("cuda")
        results = []
        for shortcut in (None, recorded):
            with torch.autocast("cuda", torch.bfloat16, enabled=bf16):
                loss = model(**batch, loss_only=True, smoothing=0.1, padded_loss=shortcut).loss
            results.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
        torch.testing.assert_close(*results, **dict.fromkeys(["atol", "rtol"], 2e-2 if bf16 else 1e-4))
        with torch.no_grad():  # A graph must read the weights of the moment.
            for weights in model.parameters():
                weights *= 0.9


def test_a_recorded_step_follows_the_dropout_rate(tokenizer):
    model = random_model(len(tokenizer)).float().cuda().train()
    batch = tokenizer(["Die Frau malt das Haus."], text_target=["The woman."], return_tensors="pt").to("cuda")
    recorded = RecordedLoss(model, smoothing=0.0)
    for rate, distinct in [(0.0, 1), (0.5, 3), (0.0, 1)]:
        set_dropout(model, rate)
        assert len({model(**batch, loss_only=True, padded_loss=recorded).loss.item() for _ in range(3)}) == distinct


def test_ctranslate2_translates_with_no_device_named(good_model, demo):
    pytest.importorskip("ctranslate2")
    lines = demo["test"]["source"][:]
    ours, theirs = (
        hf_bpeatt.Translator.load(good_model, engine=name).translate(lines) for name in ("torch", "ctranslate2")
    )
    assert sum(map(str.__eq__, ours, theirs)) >= 0.99 * len(lines)
