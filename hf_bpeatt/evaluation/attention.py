"""What Dynamic Self-Attention does with one word."""

import numpy as np
import torch
from transformers import PreTrainedModel

from ..segmentation.mgs import split_group
from ..segmentation.tokenization_bpeatt import BpeattTokenizer


def fusion_attention(
    model: PreTrainedModel, tokenizer: BpeattTokenizer, word: str, seed: int | None = None
) -> tuple[np.ndarray, list[str], list[str]]:
    """The last DSA layer's weights [heads, BPE pieces, all pieces], the BPE pieces, and all pieces."""
    if not model.config.fusion_layers or not tokenizer.scheme.num_candidates:
        raise ValueError("this model fuses no second segmentation into its words; train one with --method bpeatt")
    words = tokenizer.segment([word], seed=seed).words.tolist()
    if len(words) != 1:
        raise ValueError(f"{word!r} is {len(words)} words to this tokenizer; give exactly one")
    own, *candidates = split_group(words[0])
    if not candidates:
        raise ValueError(f"{word!r} is a common word, which fusion leaves alone; try a rarer one")
    with torch.no_grad():
        encoded = model.get_encoder()(torch.tensor(words, device=model.device), output_attentions=True)
    pieces = tokenizer.convert_ids_to_tokens([piece for ids in [own, *candidates] for piece in ids])
    return encoded.fusion_attentions[-1][0, :, : len(own)].float().cpu().numpy(), pieces[: len(own)], pieces
