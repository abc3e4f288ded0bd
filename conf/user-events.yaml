# An Avro topic into a partitioned table. The same file serves
# `pulsar-admin sinks create --sink-config-file` and `pulsar-iceberg-sink run --config`.
name: user-events
inputs: [persistent://public/default/user_events]
sourceSubscriptionName: iceberg
sourceSubscriptionPosition: Earliest
cleanupSubscription: false
configs:
  catalog:
    uri: sqlite:////data/catalog.db
    warehouse: file:///data/warehouse
  # For `run`, `check` and `marks rewind`. A worker has its own connection.
  pulsar:
    brokerServiceUrl: pulsar://127.0.0.1:6650
    webServiceUrl: http://127.0.0.1:8080
  commit:
    interval: 60s
  tables:
    - name: default.user_events
      partitionBy: [day(event_time), action]
