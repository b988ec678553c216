"""The experiments that `expctl init --from` writes, which train a pretrained model further."""
