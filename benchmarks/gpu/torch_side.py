"""Prints PyTorch's samples a second on a workload: torch_side.py WORKLOAD DATA DEVICE

Like a replayed program, it finds its minibatches on the device and reports once, at the end.
"""

import sys
import time
from argparse import Namespace

import common
import torch
from torch_peer import build, minibatch_source, optimizer_for


def main(workload, path, device):
    torch.backends.cudnn.benchmark = True
    data, model = common.load(path), build(workload).to(device)
    source = minibatch_source(Namespace(workload=workload, by_length=False), data)
    minibatches = [(x.to(device), y.to(device)) for x, y in source()]
    weights, seconds = list(model.parameters()), []
    optimizer = optimizer_for(workload, weights)
    while len(seconds) < 3 or sum(seconds[1:]) < 2:
        start, total = time.perf_counter(), 0
        for inputs, labels in minibatches:
            loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            optimizer.zero_grad()
            loss.backward()
            if workload == "T":
                torch.nn.utils.clip_grad_norm_(weights, common.CLIP)
            optimizer.step()
            total += loss.detach()
        float(total)
        seconds.append(time.perf_counter() - start)
    print(data["y"].size / min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
