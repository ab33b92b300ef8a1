# A real S3 server and rclone, for the tests of remote readers, which skip without them.
if ! { command -v weed && command -v rclone; } >/dev/null && command -v micromamba >/dev/null; then
  if [ ! -x build/seaweedfs/bin/weed ]; then
    micromamba create --yes --quiet --prefix "$PWD/build/seaweedfs" --channel conda-forge seaweedfs rclone
  fi
  export PATH="$PATH:$PWD/build/seaweedfs/bin"
fi
