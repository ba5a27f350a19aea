package testenv

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/tooling/process"
)

// RedisCluster starts a cluster of three primaries and returns a client of it.
func RedisCluster(t testing.TB) *redis.ClusterClient {
	t.Helper()
	const size, slots = 3, 16384
	var addrs []string
	var nodes []*redis.Client
	for i := range size {
		busAddr, err := process.FreeAddr()
		if err != nil {
			t.Fatal(err)
		}
		_, bus, _ := net.SplitHostPort(busAddr)
		server := Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", filepath.Join(t.TempDir(), "nodes.conf"))
		node := server.Client(t)
		if err := node.ClusterAddSlotsRange(t.Context(), i*slots/size, (i+1)*slots/size-1).Err(); err != nil {
			t.Fatal(err)
		}
		host, port, _ := net.SplitHostPort(server.Addr)
		for _, other := range nodes {
			if err := other.Do(t.Context(), "cluster", "meet", host, port, bus).Err(); err != nil {
				t.Fatal(err)
			}
		}
		addrs, nodes = append(addrs, server.Addr), append(nodes, node)
	}
	for _, node := range nodes {
		WaitUntil(t, "cluster_state is ok", func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	t.Cleanup(func() { _ = client.Close() })
	return client
}
