apiVersion: v2
name: berth
description: Self-hosted sandboxes for AI agents, compatible with E2B's SDKs
type: application
version: 0.5.1
appVersion: 0.5.1
kubeVersion: ">=1.30.0-0" # For the sleep action of preStop.
