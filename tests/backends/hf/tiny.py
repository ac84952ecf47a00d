"""Tiny models with random weights, saved as a user's local folder would be."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_LIKE = {**SMALL, "intermediate_size": 64, "num_key_value_heads": 2}


def save_tiny(folder, family, seed=0, **options):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    ids = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], tokenizer.eos_token_id)
    # Large weights, so that the text depends on the context and is far from ties.
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), initializer_range=0.3, **ids, **options
    )
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
