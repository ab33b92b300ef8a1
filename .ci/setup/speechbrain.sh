# The reference for attentive pooling, whose test skips without it. It comes without its
# dependencies, since PyPI's torchaudio does not load beside a CPU build of torch.
make install
.venv/bin/pip install --quiet --no-deps speechbrain==1.1.2
