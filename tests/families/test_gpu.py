import pytest
import torch
from helpers import random_model, record_of, toy

import hf_bpeatt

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


@pytest.mark.parametrize("settings", [{"lora": True}, {"method": "bpeatt"}])
def test_a_pretrained_model_is_fine_tuned(checkpoint, corpus, tmp_path, settings):
    hf_bpeatt.train(corpus, "de", "en", tmp_path, init_from=checkpoint("nllb"), max_steps=6, **settings)
    assert record_of(tmp_path)["scores"]["test"]["bleu"] > 10


def test_translations_equal_the_cpus(good_model, demo):
    on_cpu, on_gpu = (
        hf_bpeatt.Translator.load(good_model, device=device).translate(demo["test"]["source"][:])
        for device in ("cpu", "cuda")
    )
    assert sum(one == other for one, other in zip(on_cpu, on_gpu, strict=True)) >= 0.99 * len(on_cpu)


def test_ctranslate2_translates_with_no_device_named(good_model, demo):
    lines = demo["test"]["source"][:]
    ours, theirs = (
        hf_bpeatt.Translator.load(good_model, engine=name).translate(lines) for name in ("torch", "ctranslate2")
    )
    assert sum(one == other for one, other in zip(ours, theirs, strict=True)) >= 0.99 * len(lines)
