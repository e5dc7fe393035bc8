// Command servers is the etcd and the NATS server of the end-to-end tests, built
// from the modules that speechfeed uses so that nothing need be installed.
//
//	servers etcd [etcd's own flags]
//	servers nats [nats-server's own flags]
package main

import (
	"flag"
	"log"
	"os"

	"github.com/nats-io/nats-server/v2/server"
	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "etcd":
		os.Args = os.Args[1:]
		etcdmain.Main(os.Args)
	case len(os.Args) > 1 && os.Args[1] == "nats":
		if err := runNATS(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
	default:
		log.Fatal("usage: servers etcd|nats [flags]")
	}
}

func runNATS(args []string) error {
	flags := flag.NewFlagSet("nats", flag.ExitOnError)
	opts, err := server.ConfigureOptions(flags, args, server.PrintServerAndExit, flags.Usage, server.PrintTLSHelpAndDie)
	if err != nil {
		return err
	}
	s, err := server.NewServer(opts)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	return nil
}
