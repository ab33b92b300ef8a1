# `make lint` checks the types of the page of `embstore explore`, and skips that without tsc.
if ! command -v tsc >/dev/null && command -v npm >/dev/null; then
  npm install --silent --no-audit --no-fund --prefix "$HOME/.cache/embstore/typescript" typescript@7.1
  export PATH="$HOME/.cache/embstore/typescript/node_modules/.bin:$PATH"
fi
