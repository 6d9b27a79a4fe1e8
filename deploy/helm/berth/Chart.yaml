apiVersion: v2
name: berth
description: A batch scheduler for shared machines
type: application
version: 0.1.0
appVersion: 0.1.0
