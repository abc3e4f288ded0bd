# Mirrors a database from the topics of a Debezium source in the namespace public/cdc.
name: mirror
topicsPattern: persistent://public/cdc/.*
sourceSubscriptionName: iceberg
sourceSubscriptionPosition: Earliest
cleanupSubscription: false
configs:
  pulsar:
    brokerServiceUrl: pulsar://127.0.0.1:6650
    webServiceUrl: http://127.0.0.1:8080
  catalog:
    uri: sqlite:////data/catalog.db
    warehouse: file:///data/warehouse
  rejects:
    table: mirror.rejects
  tables:
    - name: "{field.source.schema}.{field.source.table}"
      mode: debezium
