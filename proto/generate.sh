#!/usr/bin/env bash
# Regenerate the stubs after a change to a .proto.
# Stubs refuse a runtime older than their generator, so the generator is our oldest runtime.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet 'grpcio-tools==1.71.*' 'mypy-protobuf==3.6.*'
ln -s "$PWD" "$work/livecbct"
PATH="$work/venv/bin:$PATH"
protoc=(python -m grpc_tools.protoc --python_out="$work" --pyi_out="$work"
    -Ilivecbct/proto=proto -Ilivecbct/drivers/recording=drivers/recording)
"${protoc[@]}" --grpc_python_out="$work" --mypy_grpc_out="$work" livecbct/proto/guidance.proto
"${protoc[@]}" livecbct/drivers/recording/recording.proto
