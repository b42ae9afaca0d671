"""Tiny checkpoints of each kind of pretrained model, with its real tokenizer and model classes."""

import io
import json
import warnings

import sentencepiece
import torch
import transformers
from transformers.convert_slow_tokenizer import generate_merges

KINDS = ("marian", "marian-multi", "m2m100", "nllb", "mbart", "mbart50", "t5", "flan-t5")
_BART = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in [("layers", 1), ("ffn_dim", 64), ("attention_heads", 2)]
} | {"d_model": 48, "max_position_embeddings": 128, "scale_embedding": True, "dropout": 0.0, "init_std": 0.1}
_FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]


def _pieces(lines, path, kind="unigram"):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, "translate German to English: X0123456789 abcdefghijklmnopqrstuvwxyz"]),
        model_writer=model,
        model_type=kind,
        vocab_size=300,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(processor.id_to_piece(index), processor.get_score(index)) for index in range(3, len(processor))]


def _vocabulary_file(tokens, folder):
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(dict.fromkeys(tokens))}))
    return str(folder / "vocab.json")


def _tokenizer(kind, pairs, scratch):
    both = [*pairs["source"], *pairs["target"]]
    if kind.startswith("marian"):
        pieces = [piece for side in ("source", "target") for piece, _ in _pieces(pairs[side], scratch / side)]
        codes = [">>eng<<", ">>nld<<"] * (kind == "marian-multi")
        vocabulary = _vocabulary_file(["</s>", "<unk>", *pieces, *codes, "<pad>"], scratch)
        languages = {"source_lang": "de", "target_lang": "gmw" if codes else "en"}
        with warnings.catch_warnings(action="ignore"):
            return transformers.MarianTokenizer(
                str(scratch / "source"), str(scratch / "target"), vocabulary, **languages
            )
    pieces = _pieces(both, scratch / "both", "bpe" if kind in ("m2m100", "nllb") else "unigram")
    if kind == "m2m100":
        vocabulary = _vocabulary_file([*_FAIRSEQ, *dict(pieces)], scratch)
        return transformers.M2M100Tokenizer(vocabulary, str(scratch / "both"))
    if kind == "nllb":
        ids = {token: index for index, token in enumerate([*_FAIRSEQ, *dict(pieces)])}
        return transformers.NllbTokenizer(ids, generate_merges(ids, pieces))
    if kind == "mbart":
        return transformers.MBartTokenizer([*((token, 0.0) for token in _FAIRSEQ), *pieces])
    if kind == "mbart50":
        return transformers.MBart50Tokenizer([("<unk>", 0.0), ("<s>", 0.0), ("</s>", 0.0), *pieces])
    return transformers.T5Tokenizer([("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *pieces], extra_ids=4)


def _config(kind, tokenizer):
    size = len(tokenizer)
    if kind.startswith("marian"):
        ids = {
            "pad_token_id": size - 1,
            "decoder_start_token_id": size - 1,
            "eos_token_id": 0,
            "forced_eos_token_id": 0,
        }
        return transformers.MarianConfig(vocab_size=size, activation_function="swish", **ids, **_BART)
    if kind in ("m2m100", "nllb"):
        return transformers.M2M100Config(vocab_size=size + 108 * (kind == "m2m100"), **_BART)
    if kind.startswith("mbart"):
        start = {"decoder_start_token_id": 2} if kind == "mbart50" else {}
        return transformers.MBartConfig(vocab_size=size, **start, **_BART)
    shape = {"d_model": 48, "d_kv": 12, "d_ff": 96, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    newer = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if kind == "flan-t5" else {}
    return transformers.T5Config(vocab_size=size + 5, decoder_start_token_id=0, **shape, **newer)


def stock_inputs(kind, tokenizer, sources, targets=None):
    """The model's inputs and the keywords of `generate`, as each model's page in transformers' docs has them."""
    codes = {"m2m100": ("de", "en"), "nllb": ("deu_Latn", "eng_Latn")}.get(kind, ("de_DE", "en_XX"))
    prefix, options = (
        {"marian-multi": ">>eng<< "}.get(kind, "translate German to English: " * (kind.endswith("t5"))),
        {},
    )
    if hasattr(tokenizer, "src_lang"):
        tokenizer.src_lang, tokenizer.tgt_lang = codes
        target = tokenizer.get_lang_id("en") if kind == "m2m100" else tokenizer.convert_tokens_to_ids(codes[1])
        options = {"decoder_start_token_id" if kind == "mbart" else "forced_bos_token_id": target}
    texts = [prefix + source for source in sources]
    return tokenizer(texts, text_target=targets, padding=True, return_tensors="pt"), options


def save_checkpoint(kind, pairs, folder, steps=250):
    """Trained with stock code until it writes sentences that end."""
    torch.manual_seed(0)
    (scratch := folder.with_name(f"{folder.name}-scratch")).mkdir(parents=True, exist_ok=True)
    tokenizer = _tokenizer(kind, pairs, scratch)
    model = transformers.AutoModelForSeq2SeqLM.from_config(_config(kind, tokenizer))
    if kind == "flan-t5":
        model.lm_head.weight = torch.nn.Parameter(0.1 * torch.randn_like(model.lm_head.weight))
    if kind.startswith("marian"):
        model.final_logits_bias.normal_(std=0.5)
        model.generation_config.update(bad_words_ids=[[tokenizer.pad_token_id]], num_beams=3)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)
    for step in range(steps):
        batch = pairs[step * 16 : step * 16 + 16]
        inputs, _ = stock_inputs(kind, tokenizer, batch["source"], batch["target"])
        inputs["labels"][inputs["labels"] == tokenizer.pad_token_id] = -100
        model(**inputs).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.param_groups[0]["lr"] = (0.006 if kind.endswith("t5") else 0.012) * min(step / 20, 1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
