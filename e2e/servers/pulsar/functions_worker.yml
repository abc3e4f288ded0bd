pulsarServiceUrl: {{.BrokerURL}}
pulsarWebServiceUrl: {{.WebURL}}
pulsarFunctionsNamespace: public/functions
functionMetadataTopicName: metadata
functionAssignmentTopicName: assignments
clusterCoordinationTopicName: coordinate
schedulerClassName: org.apache.pulsar.functions.worker.scheduler.RoundRobinScheduler
numFunctionPackageReplicas: 1
failureCheckFreqMs: 30000
rescheduleTimeoutMs: 60000
instanceLivenessCheckFreqMs: 30000
initialBrokerReconnectMaxRetries: 60
assignmentWriteMaxRetries: 60
downloadDirectory: "{{.Dir}}/download"
narExtractionDirectory: "{{.Dir}}/nar"
connectorsDirectory: "{{.Dir}}/connectors"
functionsDirectory: "{{.Dir}}/functions"
{{- if .Threads}}
functionRuntimeFactoryClassName: org.apache.pulsar.functions.runtime.thread.ThreadRuntimeFactory
functionRuntimeFactoryConfigs:
  threadGroupName: sinks
{{- else}}
functionRuntimeFactoryClassName: org.apache.pulsar.functions.runtime.process.ProcessRuntimeFactory
functionRuntimeFactoryConfigs:
  logDirectory: "{{.Dir}}/logs"
  javaInstanceJarLocation: "{{.Dir}}/java-instance.jar"
  pythonInstanceLocation: unused
{{- end}}
{{- if and .Security (not .ByPassword)}}
# An instance signs in with the token of whoever created its sink.
functionAuthProviderClassName: org.apache.pulsar.functions.auth.ClearTextFunctionTokenAuthProvider
{{- end}}
