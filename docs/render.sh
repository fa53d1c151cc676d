#!/bin/sh
# Redraws the pictures of these pages. Run it from the project's root.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

draw() {
  picture=$1 model=$2
  shift 2
  build/sepset graph "models/$model.sep" "$@" -o "docs/pictures/$picture.svg"
}

# paint PICTURE MODEL QUERY.VARIABLE [OPTION]...
paint() {
  picture=$1 model=$2 result=$3
  shift 3
  build/sepset run "models/images/$model.sep" --query "${result%.*}" "$@" --out "$scratch" >/dev/null
  cp "$scratch/$result.png" "docs/images/$picture.png"
}

draw model chest_clinic
draw plates_patch patch
draw plates_hmm hmm
draw plates_raters raters
draw unrolled patch --view unrolled
draw moral chest_clinic --view moral
draw factor sprinkler --view factor
draw junction_tree chest_clinic --view junction-tree
draw posteriors chest_clinic --posteriors
draw path chest_clinic --path asia smoker --given xray
build/sepset graph models/shift_work.dagitty --adjusted age,income -o docs/pictures/marks.svg

sed -n '/^```sep suite/,/^```$/{/^```/!p}' docs/testing.md >"$scratch/alarm.sep"
build/sepset graph "$scratch/alarm.sep" --posteriors --observe alarm=true -o docs/pictures/testing.svg

paint ising_weak ising draws.spin
paint ising_strong ising draws.spin --set J=0.6
paint potts_weak potts draws.colour
paint potts_strong potts draws.colour --set J=1.4
paint denoise_belief denoise belief.clean
paint denoise_best denoise best.clean
paint segment_belief segment belief.part
paint segment_mask segment mask.part
paint strokes strokes cut.object
paint scanline scanline disparity.d
paint stereo stereo disparity.d
paint inpaint inpaint filled.grey
paint volume volume best.vessel
paint parts parts where.at
paint dense dense mask.object
paint cliques cliques best.clean
paint label_costs_free label_costs best.level --set price=0
paint label_costs label_costs best.level
for part in level right below; do paint line_process_$part line_process restored.$part; done
for engine in icm anneal graph_cut; do paint optimizers_$engine optimizers best.label --engine $engine; done
