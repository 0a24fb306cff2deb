// Uses a server through the Go client, and panics on any answer that is not the expected one.
package main

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/samuel/go-zookeeper/zk"
)

func must[T any](value T, err error) T {
	expect(err, nil)
	return value
}

func expect(actual, expected any) {
	if !reflect.DeepEqual(actual, expected) {
		panic(fmt.Sprintf("got %v, expected %v", actual, expected))
	}
}

func connect(servers []string) *zk.Conn {
	conn, _, err := zk.Connect(servers, time.Minute)
	expect(err, nil)
	return conn
}

func main() {
	servers := strings.Split(os.Args[1], ",")
	open := zk.WorldACL(zk.PermAll)
	conn, other := connect(servers), connect(servers)

	expect(must(conn.Create("/go", []byte("1"), 0, open)), "/go")
	data, stat, changed, err := conn.GetW("/go")
	expect([]any{string(data), stat.Version, err}, []any{"1", int32(0), nil})
	expect(must(other.Set("/go", []byte("2"), 0)).Version, int32(1))
	expect((<-changed).Type, zk.EventNodeDataChanged)
	expect(conn.Delete("/go", 0), zk.ErrBadVersion)

	results := must(conn.Multi(
		&zk.CheckVersionRequest{Path: "/go", Version: 1},
		&zk.CreateRequest{Path: "/go/s", Acl: open, Flags: zk.FlagSequence},
	))
	expect(results[1].String, "/go/s0000000000")

	expect(conn.AddAuth("digest", []byte("ann:one")), nil)
	must(conn.Create("/private", nil, 0, zk.DigestACL(zk.PermAll, "ann", "one")))
	_, err = other.Set("/private", nil, -1)
	expect(err, zk.ErrNoAuth)

	expect(zk.NewLock(conn, "/lock", open).Lock(), nil)
	acquired := make(chan error)
	go func() { acquired <- zk.NewLock(other, "/lock", open).Lock() }()
	for waiting := []string{}; len(waiting) < 2; waiting, _, _ = conn.Children("/lock") {
		time.Sleep(10 * time.Millisecond)
	}
	select {
	case <-acquired:
		panic("two sessions hold the lock")
	default:
	}
	conn.Close()
	expect(<-acquired, nil)
	other.Close()

	expect(zk.FLWRuok(servers, time.Minute), []bool{true, true, true})
	fmt.Println("all answers as expected")
}
