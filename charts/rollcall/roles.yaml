# The rights of docs/kubernetes.md. A test keeps the two in step.
watch:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
act:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
watch-custom:
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list, watch]}
  - {apiGroups: [openebs.io], resources: [upgradetasks], verbs: [list, watch]}
act-custom:
  - {apiGroups: [argoproj.io], resources: [rollouts, rollouts/status], verbs: [patch]}
logs:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
plans:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [delete]}
  - {apiGroups: [""], resources: [services, configmaps], verbs: [get, patch]}
