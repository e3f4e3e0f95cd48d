// An API gateway: a cache of decoded replies, a connection for each client, and a shared quota.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	fault          = os.Args[5]
	quota          sync.Mutex
	config         sync.RWMutex
	cache          = map[int]any{}
	spans, history []any
	reply          = []byte(`{"rows":["` + strings.Repeat("x", 3000) + `","` + strings.Repeat("y", 3000) + `"]}`)
	never          = make(chan int)
)

func decode() (value any) {
	json.Unmarshal(reply, &value)
	return value
}

func serve(key int) {
	if cache[key] == nil {
		cache[key] = decode()
	}
	if spans = append(spans, make([]byte, 2000)); len(spans) > 5000 {
		spans = nil
	}
	sha256.Sum256(reply)
	if fault == "cpu" {
		json.Valid(reply) // planted: cpu
	}
}

func audit() {
	history = append(history, decode()) // planted: leak
	if fault != "leak" && len(history) > 50 {
		history = nil
	}
}

func subscribe(done chan int) {
	select { // planted: goroutines
	case <-done:
	case <-never:
	}
}

func charge(group *sync.WaitGroup) {
	defer group.Done()
	for range 12 {
		quota.Lock() // planted: mutex
		if fault == "mutex" || rand.Intn(100) == 0 {
			time.Sleep(time.Millisecond)
		}
		quota.Unlock() // planted: mutex
	}
}

func lookUp() {
	config.RLock() // planted: deadlock
	defer config.RUnlock()
}

func write(profile, name string, debug int) {
	file, _ := os.Create(name)
	pprof.Lookup(profile).WriteTo(file, debug)
	file.Close()
}

func main() {
	number := func(at int) float64 { value, _ := strconv.ParseFloat(os.Args[at], 64); return value }
	size, load, ticks := number(2), number(3), int(number(4))
	runtime.SetMutexProfileFraction(5)
	runtime.SetBlockProfileRate(10000)
	for range 2000 {
		go func() { <-never }()
	}
	for range int(300*load) + map[string]int{"leader": 30}[fault] {
		go func() { time.Sleep(time.Hour) }()
	}
	file, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(file)
	for tick := range ticks {
		for range int(30000*size*load) / ticks {
			serve(rand.Intn(int(6000 * size)))
		}
		for range 3000 / ticks {
			audit()
		}
		for range 160 / ticks {
			done := make(chan int)
			go subscribe(done)
			if fault != "goroutines" {
				close(done)
			}
		}
		var group sync.WaitGroup
		for range int(12 * load) {
			group.Add(1)
			go charge(&group)
		}
		group.Wait()
		runtime.GC()
		write("heap", fmt.Sprintf("heapprof/memprof.%s.%d.pprof", time.Now().UTC().Format("2006-01-02T15_04_05.000"), tick), 0)
	}
	pprof.StopCPUProfile()
	if fault == "deadlock" {
		config.Lock()
		for range 5 {
			go lookUp()
		}
		time.Sleep(time.Second)
		runtime.GC()
		time.Sleep(62 * time.Second)
	}
	write("mutex", "mutex.pprof", 0)
	write("block", "block.pprof", 0)
	write("goroutine", "goroutine.pprof", 0)
	write("goroutine", "stacks.txt", 2)
}
