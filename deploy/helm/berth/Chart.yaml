apiVersion: v2
name: berth
description: Self-hosted sandboxes for AI agents, compatible with E2B's SDKs
type: application
version: 0.5.2
appVersion: 0.5.2
kubeVersion: ">=1.30.0-0" # For the sleep action of preStop.
