package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var networks atomic.Int64

// Network is hosts in network namespaces, joined by a bridge in one more. None
// has a route or a link that leads anywhere else.
type Network struct {
	t     testing.TB
	ip    string // the program
	hub   string
	hosts int
}

// Host is one network namespace.
type Host struct {
	Address string

	network         *Network
	namespace, link string
}

// NewNetwork skips the test where namespaces cannot be made.
func NewNetwork(t testing.TB) *Network {
	ip, ipErr := exec.LookPath("ip")
	_, nftErr := exec.LookPath("nft")
	_, tunErr := os.Stat("/dev/net/tun")
	if os.Geteuid() != 0 || ipErr != nil || nftErr != nil || tunErr != nil || exec.Command("unshare", "--net", "--mount", "true").Run() != nil {
		t.Skip("separate hosts need root with the right to make namespaces, /dev/net/tun, iproute2 and nftables")
	}
	n := &Network{t: t, ip: ip, hub: fmt.Sprintf("speechfeed-%d-%d", os.Getpid(), networks.Add(1))}
	n.addNamespace(n.hub)
	n.configure(n.hub, "link add near type bridge", "link set near up", "link add far type bridge", "link set far up")
	n.joinBridgesSlowly()
	return n
}

func (n *Network) run(input string, args ...string) {
	n.t.Helper()
	cmd := exec.Command(n.ip, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		n.t.Fatalf("%v with %q: %v: %s", cmd, input, err, output)
	}
}

func (n *Network) configure(namespace string, lines ...string) {
	n.run(strings.Join(lines, "\n"), "-netns", namespace, "-batch", "-")
}

func (n *Network) addNamespace(name string) {
	n.run("", "netns", "add", name)
	n.t.Cleanup(func() { n.run("", "netns", "delete", name) })
}

// inside calls do on a thread in a namespace. What it opens stays there.
func inside(namespace string, do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked, so no other goroutine gets the thread.
		file, err := os.Open("/var/run/netns/" + namespace)
		if err == nil {
			defer file.Close()
			err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

// AddHost adds a host on the near bridge.
func (n *Network) AddHost() *Host {
	n.hosts++
	h := &Host{fmt.Sprintf("10.99.0.%d", n.hosts), n, fmt.Sprintf("%s-%d", n.hub, n.hosts), fmt.Sprintf("host%d", n.hosts)}
	n.addNamespace(h.namespace)
	n.configure(n.hub, fmt.Sprintf("link add %s type veth peer name eth0 netns %s", h.link, h.namespace), "link set "+h.link+" master near up")
	n.configure(h.namespace, "link set lo up", "address add "+h.Address+"/24 dev eth0", "link set eth0 up")
	return h
}

// Spawn starts one of the built programs on the host.
func (h *Host) Spawn(program string, args ...string) *Process {
	n := h.network
	return Spawn(n.t, n.ip, append([]string{"netns", "exec", h.namespace, Program(program)}, args...)...)
}

// Dial connects to a port of the host from the host itself.
func (h *Host) Dial(ctx context.Context, port string) (conn net.Conn, err error) {
	err = inside(h.namespace, func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(h.Address, port))
		return err
	})
	return conn, err
}

// Cut drops all packets between the host and the others until heal is called.
func (h *Host) Cut(others ...*Host) (heal func()) {
	var addresses []string
	for _, other := range others {
		if other != h {
			addresses = append(addresses, other.Address)
		}
	}
	nft := func(script string) { h.network.run(script, "netns", "exec", h.namespace, "nft", "-f", "-") }
	nft(fmt.Sprintf(`table ip cut {
		chain inward { type filter hook input priority 0; ip saddr { %s } drop; }
		chain outward { type filter hook output priority 0; ip daddr { %[1]s } drop; }
	}`, strings.Join(addresses, ", ")))
	return func() { nft("delete table ip cut") }
}

// Delay holds each packet to or from the host for Latency, until heal is called.
func (h *Host) Delay() (heal func()) {
	n := h.network
	n.configure(n.hub, "link set "+h.link+" master far")
	return func() { n.configure(n.hub, "link set "+h.link+" master near") }
}

// Latency is the time from one bridge to the other.
const Latency = 50 * time.Millisecond

// joinBridgesSlowly copies frames between a tap device on each, as not every kernel has netem.
func (n *Network) joinBridgesSlowly() {
	near, far := n.openTap("near"), n.openTap("far")
	go forwardLate(near, far)
	go forwardLate(far, near)
}

func (n *Network) openTap(bridge string) (tap *os.File) {
	must(n.t, inside(n.hub, func() error {
		request, err := unix.NewIfreq("tap" + bridge)
		if err != nil {
			return err
		}
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		tap = os.NewFile(uintptr(fd), "tap")
		return err
	}))
	n.t.Cleanup(func() { tap.Close() })
	n.configure(n.hub, "link set tap"+bridge+" txqueuelen 10000 master "+bridge+" up")
	return tap
}

// forwardLate runs until from is closed.
func forwardLate(from, to *os.File) {
	type frame struct {
		due   time.Time
		bytes []byte
	}
	frames := make(chan frame, 1<<14)
	defer close(frames)
	go func() {
		for f := range frames {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.bytes) // TCP repeats what is lost.
		}
	}()
	for {
		buf := make([]byte, 2048)
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		frames <- frame{time.Now().Add(Latency), buf[:n]}
	}
}
