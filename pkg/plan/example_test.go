package plan_test

import (
	"fmt"
	"log"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Two ranks take a step, and one rank finishes the epoch from their checkpoint.
func Example() {
	frames := plan.Items{Lengths: []uint32{300, 120, 280, 100, 500, 110, 480}}
	packing, err := plan.Pack(frames, plan.PackOptions{Sort: plan.SortAuto, MaxPadded: 600})
	if err != nil {
		log.Fatal(err)
	}
	two := plan.Layout{WorldSize: 2}
	schedule, err := plan.Deal(packing, plan.DealOptions{Layout: two})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(schedule.Batch(0, 0).Items, schedule.Batch(1, 0).Items)

	if schedule, err = plan.Deal(packing, plan.DealOptions{From: plan.Checkpoint{}.Advance(two)}); err != nil {
		log.Fatal(err)
	}
	for step := schedule.First(); step < schedule.Steps(); step++ {
		fmt.Println(schedule.Batch(0, step).Items)
	}
	// Output:
	// [3 5 1] [2 0]
	// [6]
	// [4]
}
