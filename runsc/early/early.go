// Package early shortens runsc's start. It imports so little that Go initialises it before all of
// gVisor's packages, which take most of that time.
package early

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

func init() {
	if slices.Equal(os.Args[1:], []string{"umount", "--sync-fd=3", "/proc"}) {
		unmountProc()
	}
	// A restore would otherwise collect five times. This puts the first collection at 40 MB.
	usual := debug.SetGCPercent(1000)
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

// unmountProc does the whole job of the helper that a sandbox starts before it drops its
// capabilities. The sandbox checks afterwards that /proc has gone.
func unmountProc() {
	if count, _ := os.NewFile(3, "signal").Read(make([]byte, 1)); count != 1 {
		os.Exit(1)
	}
	if err := syscall.Unmount("/proc", syscall.MNT_DETACH); err != nil {
		println("cannot unmount /proc:", err.Error())
		os.Exit(1)
	}
	os.Exit(0)
}

// Started gives the garbage of a sandbox's start back to the host, once its first commands have run.
func Started() {
	time.AfterFunc(2*time.Second, debug.FreeOSMemory)
}

// ReleaseLargeHeap does so at once after a save or a restore that has left much, as one of very many
// files does. The sandbox's memory limit is about to be lowered again.
func ReleaseLargeHeap() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if stats.HeapSys-stats.HeapReleased > 128<<20 {
		debug.FreeOSMemory()
	}
}
