"""Writes a llama with random weights, for llama.cpp: small_model.py FILE LAYERS."""

import sys

import gguf
import numpy as np

WIDTH, HIDDEN, HEADS, VOCABULARY = 256, 512, 4, 512
LAYERS = int(sys.argv[2])

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(512)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(HIDDEN)
writer.add_block_count(LAYERS)
writer.add_head_count(HEADS)
writer.add_layer_norm_rms_eps(1e-6)
# The server turns tokens into text, so it needs a vocabulary, which must have every byte.
special = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
words = [f"w{number}" for number in range(VOCABULARY - len(special))]
writer.add_tokenizer_model("llama")
writer.add_token_list(special + words)
writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * len(words))

shapes = {"token_embd": (VOCABULARY, WIDTH), "output": (VOCABULARY, WIDTH), "output_norm": (WIDTH,)}
for layer in range(LAYERS):
    for part in ("attn_norm", "ffn_norm"):
        shapes[f"blk.{layer}.{part}"] = (WIDTH,)
    for part in ("attn_q", "attn_k", "attn_v", "attn_output"):
        shapes[f"blk.{layer}.{part}"] = (WIDTH, WIDTH)
    for part in ("ffn_gate", "ffn_up"):
        shapes[f"blk.{layer}.{part}"] = (HIDDEN, WIDTH)
    shapes[f"blk.{layer}.ffn_down"] = (WIDTH, HIDDEN)

random = np.random.default_rng(1)
for name, shape in shapes.items():
    weights = random.standard_normal(shape, dtype=np.float32)
    if len(shape) == 1:
        writer.add_tensor(f"{name}.weight", weights)
    else:
        # Quantised matrices run on llama.cpp's own kernels, and so need no rocBLAS.
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(f"{name}.weight", gguf.quants.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
