// Precompile prints a Go file that registers the sentry's seccomp filters, as gVisor's own releases
// have them. Without it, every sandbox compiles its filter anew.
package main

import (
	"fmt"
	"log"
	"strings"

	"gvisor.dev/gvisor/runsc/boot/filter/config"
)

const file = `package filter

import "gvisor.dev/gvisor/pkg/seccomp/precompiledseccomp"

func init() {
	registerPrecompiledProgramsOnce.Do(registerPrograms)
%s}
`

func main() {
	programs, err := config.PrecompiledPrograms()
	if err != nil {
		log.Fatal(err)
	}
	var lines strings.Builder
	for _, program := range programs {
		if !strings.Contains(program.Name, "Proxy=true") { // Berth passes no device through.
			lines.WriteString(program.Registration("\t", "precompiledseccomp", "precompiledPrograms"))
		}
	}
	fmt.Printf(file, &lines)
}
