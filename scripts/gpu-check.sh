#!/usr/bin/env bash
# Checks and times godwit on a GPU. That machine needs a Vulkan driver, bash and awk, and no network or Go.
set -uo pipefail

usage() {
	cat >&2 <<'END'
usage: scripts/gpu-check.sh --pack DIR     in the repository: build what DIR/gpu-check.sh needs
       DIR/gpu-check.sh [flags] OUT        on the GPU machine: write the report and logs to the folder OUT

  --device D       as in godwit (default vulkan)
  --mini           small models, one type and short runs, for a software driver
  --peer FILE      llama.cpp's llama-bench, built with Vulkan, to time on the same files
  --bandwidth N    the GPU's memory bandwidth in GB/s, to give generation as a share of it

The models are made under TMPDIR, which needs 12 GB, and are removed afterwards.
END
	exit 2
}

here=$(cd "$(dirname "$0")" && pwd)
if [ "${1-}" = --pack ]; then
	[ $# = 2 ] || usage
	mkdir -p "$2" && packed=$(cd "$2" && pwd) && cp "$0" "$packed/" &&
		CGO_ENABLED=1 go build -C "$here/.." -tags vulkan -o "$packed/" ./cmd/godwit ./scripts/randmodel
	exit
fi

device=vulkan peer='' bandwidth='' out=''
models=(gpt2-124M llama-135M llama-1.7B whisper-base) prompt=512 generate=128 repeats=5 chunk=256 match=''
types=(F16 Q8_0 Q4_0 Q4_K_M) perf=(--time 300ms)
while [ $# -gt 0 ]; do
	case $1 in
	--device) device=${2?} && shift ;;
	--peer) peer=${2?} && shift ;;
	--bandwidth) bandwidth=${2?} && shift ;;
	--mini)
		models=(gpt2-mini llama-mini whisper-mini) prompt=16 generate=4 repeats=1 chunk=16 match=Q4_K
		types=(Q4_K_M) perf=(--time 0 --op add)
		;;
	-*) usage ;;
	*) [ -z "$out" ] && out=$1 || usage ;;
	esac
	shift
done
[ -n "$out" ] && [ -x "$here/godwit" ] || usage

godwit=$here/godwit
mkdir -p "$out" && work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
: >"$out/report.txt"
seq 1000 >"$work/text"
failures=0

say() { printf '%s\n' "$*" | tee -a "$out/report.txt"; }

fail() {
	say "FAIL $*"
	failures=$((failures + 1))
	return 1
}

# step NAME COMMAND... keeps the command's output in OUT/NAME.log, which $log names.
step() {
	log=$out/$1.log
	"${@:2}" >"$log" 2>&1 || fail "$1: $(tail -n 1 "$log")"
}

# field NAME prints the last number of that name in the JSON of the last step.
field() { grep -o "\"$1\": *[0-9.e+-]*" "$log" | tail -n 1 | cut -d: -f2; }

calculate() { awk "BEGIN { printf \"%.4g\", $1 }"; }

# require TEXT CONDITION
require() {
	if awk "BEGIN { exit !($2) }"; then say "ok   $1"; else fail "$1"; fi
}

check_ops() {
	step "$1" "$godwit" bench ops --device "$device" "${@:2}" && say "ok   $1: $(tail -n 1 "$log")"
}

# check_divergence NAME FILE LAYERS compares with the CPU on the same weights in F32.
check_divergence() {
	step "$1" "$godwit" bench perplexity "$2" --base "$work/base.gguf" -f "$work/text" -c "$chunk" --chunks 1 \
		--device "$device" --gpu-layers "$3" --json &&
		require "$1: KL divergence $(field kl_divergence), under 0.003" "$(field kl_divergence) < 0.003"
}

# time_model NAME FILE LAYERS
time_model() {
	step "$1-speed" "$godwit" bench speed "$2" --device "$device" --gpu-layers 999 -p "$prompt" -n "$generate" -r "$repeats" --json || return
	local prompts tokens moved
	prompts=$(field prompt_tps) tokens=$(field generate_tps)
	moved=$(calculate "$tokens * $(wc -c <"$2") / 1e9")
	require "$1: $(field cpu_ops) ops left to the CPU" "$(field cpu_ops) == 0"
	require "$1: $(field submissions) submissions for a token" "$(field submissions) == 1"
	require "$1: $(field dispatches) dispatches for a token, at most 8 for each of $3 layers and the head" "$(field dispatches) <= 8 * ($3 + 1)"
	say "time $1: prompt $(calculate "$prompts") tokens/s, generation $(calculate "$tokens") tokens/s," \
		"$moved GB/s of weights${bandwidth:+, $(calculate "100 * $moved / $bandwidth")% of the bandwidth}"
	[ -n "$peer" ] || return
	step "$1-peer-prompt" "$peer" -m "$2" -ngl 999 -p "$prompt" -n 0 -r "$repeats" -o jsonl &&
		say "time $1: prompt $(calculate "$prompts / $(field avg_ts)") times llama.cpp's (the goal is 1)"
	step "$1-peer-generation" "$peer" -m "$2" -ngl 999 -p 0 -n "$generate" -r "$repeats" -o jsonl &&
		say "time $1: generation $(calculate "$tokens / $(field avg_ts)") times llama.cpp's (the goal is 2)"
}

# check_model NAME FILE
check_model() {
	check_ops "$1-nodes" "$2"
	[[ $1 != whisper* ]] || return
	step "$1-info" "$godwit" run --info --json "$2" || return
	local layers
	layers=$(field layers)
	step "$1-base" "$godwit" quantize --allow-requantize --force "$2" "$work/base.gguf" F32 || return
	check_divergence "$1-whole" "$2" 999
	check_divergence "$1-half" "$2" $((layers / 2))
	time_model "$1" "$2" "$layers"
}

step devices "$godwit" run --list-devices && say "$(cat "$log")"
step support "$godwit" bench ops --device "$device" --mode support || exit 1
check_ops ops --match "$match"
GODWIT_VULKAN_MATRICES=off check_ops ops-plain --match "$match"
for model in "${models[@]}"; do
	step "$model" "$here/randmodel" "$model" "$work/F16.gguf" || continue
	for type in "${types[@]}"; do
		file=$work/F16.gguf
		if [ "$type" != F16 ]; then
			file=$work/quantized.gguf
			step "$model-$type" "$godwit" quantize --force "$work/F16.gguf" "$file" "$type" || continue
		fi
		check_model "$model-$type" "$file"
	done
	rm -f "$work"/*.gguf
done
step perf "$godwit" bench ops --device "$device" --mode perf "${perf[@]}" && say "$(cat "$log")"
GODWIT_VULKAN_MATRICES=off step perf-plain "$godwit" bench ops --device "$device" --mode perf "${perf[@]}" --match "batch 512" &&
	say "Without cooperative matrices:"$'\n'"$(cat "$log")"
say "$failures checks failed"
[ $failures = 0 ]
