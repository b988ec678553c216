"""transformers for `generation.py`: NAME COUNT TOKEN... prints seconds for each line of input."""

import sys
import time

import torch
import transformers

if __name__ == "__main__":
    name, count, *prompt = sys.argv[1], *map(int, sys.argv[2:])
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    model.generation_config.eos_token_id = None

    @torch.inference_mode()
    def seconds_for(count):
        start = time.perf_counter()
        model.generate(
            torch.tensor([prompt]), do_sample=False, use_cache=True, max_new_tokens=count
        )
        return time.perf_counter() - start

    print(seconds_for(4), flush=True)
    for _ in sys.stdin:
        print(seconds_for(count), flush=True)
