{{- /* install.yaml is the kustomization. This template only lays the values over it. */ -}}
{{- $manifests := .Files.Get "install.yaml" }}
{{- if .Values.offlineNamespaces }}
  {{- $manifests = printf "%s---\n%s" $manifests (.Files.Get "offline-namespaces.yaml") }}
{{- end }}
{{- $image := printf "%s:%s" (.Values.image.repository | default .Chart.Annotations.image) (.Values.image.tag | default .Chart.AppVersion | toString) }}
{{- range splitList "\n---\n" $manifests }}
  {{- $object := fromYaml . }}
  {{- if eq $object.kind "CustomResourceDefinition" }}
    {{- /* Deleting a CRD would delete every UnitedDeployment, and its pods with it. */}}
    {{- $_ := set $object.metadata.annotations "helm.sh/resource-policy" "keep" }}
  {{- else if has $object.kind (list "Deployment" "DaemonSet") }}
    {{- $pod := $object.spec.template.spec }}
    {{- $container := first $pod.containers }}
    {{- $values := get $.Values $container.name }}
    {{- $_ := mergeOverwrite $container (dict "image" $image "resources" $values.resources) }}
    {{- with $values.args }}{{ $_ := set $container "args" (concat ($container.args | default list) .) }}{{ end }}
    {{- with $.Values.image.pullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
    {{- if hasKey $values "replicas" }}{{ $_ := set $object.spec "replicas" $values.replicas }}{{ end }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
