"""Writes the test model to the GGUF file named on the command line.

llama.cpp's own converter needs PyTorch, which takes longer to install than the tests take to run.
"""

import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401 - teaches NumPy the bfloat16 that the weights are stored in
import numpy
from gguf import MODEL_ARCH, GGUFWriter, SpecialVocab, TensorNameMap, TokenType
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {
    "num_hidden_layers": GGUFWriter.add_block_count,
    "hidden_size": GGUFWriter.add_embedding_length,
    "intermediate_size": GGUFWriter.add_feed_forward_length,
    "max_position_embeddings": GGUFWriter.add_context_length,
    "num_attention_heads": GGUFWriter.add_head_count,
    "num_key_value_heads": GGUFWriter.add_head_count_kv,
    "rms_norm_eps": GGUFWriter.add_layer_norm_rms_eps,
    "rope_theta": GGUFWriter.add_rope_freq_base,
}


def add_vocabulary(gguf: GGUFWriter, source: Path) -> None:
    described = json.loads((source / "tokenizer.json").read_bytes())
    by_number = sorted((number, text) for text, number in described["model"]["vocab"].items())
    kinds = [TokenType.NORMAL] * len(by_number)
    for added in described["added_tokens"]:
        kinds[added["id"]] = TokenType.CONTROL
    gguf.add_string("tokenizer.ggml.model", "gpt2")
    gguf.add_string("tokenizer.ggml.pre", "smollm")
    gguf.add_token_list([text for _, text in by_number])
    gguf.add_token_types(kinds)
    SpecialVocab(source, load_merges=True).add_to_gguf(gguf, quiet=True)


def add_weights(gguf: GGUFWriter, source: Path, shape: dict[str, int]) -> None:
    renaming = TensorNameMap(MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    half_head = shape["hidden_size"] // shape["num_attention_heads"] // 2
    for key, weights in load_file(source / "model.safetensors").items():
        layer = renaming[key.removesuffix(".weight")]
        if layer.endswith(("attn_q", "attn_k")):
            # Rotary embedding pairs rows half a head apart here, and neighbouring rows there.
            rows = numpy.arange(len(weights)).reshape(-1, 2, half_head)
            weights = weights[rows.transpose(0, 2, 1).ravel()]
        precision = numpy.float16 if weights.ndim > 1 else numpy.float32
        gguf.add_tensor(f"{layer}.weight", weights.astype(precision))


def convert(target: str) -> None:
    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))
    shape = json.loads((source / "config.json").read_bytes())
    gguf = GGUFWriter(target, arch="llama")
    for key, add in SIZES.items():
        add(gguf, shape[key])
    add_vocabulary(gguf, source)
    add_weights(gguf, source, shape)
    for part in ("header", "kv_data", "tensors"):
        getattr(gguf, f"write_{part}_to_file")()
    gguf.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
