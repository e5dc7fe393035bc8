apiVersion: v2
name: speechfeed
description: A distributed data loader for speech training
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
