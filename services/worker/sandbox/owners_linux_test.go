package sandbox

import "testing"

func TestAMappingSwapsOnlyTheOwnerAndRoot(t *testing.T) {
	for _, owner := range []int{0, 1, 2, 1000} {
		for _, id := range []int{0, 1, 2, 999, 1000, 1001, 1<<32 - 2} {
			want := id
			switch id {
			case 0:
				want = owner
			case owner:
				want = 0
			}
			var got []int
			for _, span := range swapWithRoot(owner) {
				if id >= span.ContainerID && id < span.ContainerID+span.Size {
					got = append(got, span.HostID+id-span.ContainerID)
				}
			}
			if len(got) != 1 || got[0] != want {
				t.Errorf("with the owner %d, %d maps to %v, want only %d", owner, id, got, want)
			}
		}
	}
}
