# An emulated node can take seconds to answer a probe, and spends much of its time on starting those that are commands.
# So each probe gets a longer timeout, and commands run less often. The probes still test what the chart says.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: { name: patient-probes }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
  reinvocationPolicy: Never
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{spec: Object.spec{containers: object.spec.containers.filter(c, has(c.readinessProbe)).map(c,
            Object.spec.containers{name: c.name, readinessProbe: Object.spec.containers.readinessProbe{
              timeoutSeconds: 30,
              periodSeconds: has(c.readinessProbe.exec) ? 20 : c.readinessProbe.periodSeconds
            }})}}
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{spec: Object.spec{containers: object.spec.containers.filter(c, has(c.livenessProbe)).map(c,
            Object.spec.containers{name: c.name, livenessProbe: Object.spec.containers.livenessProbe{timeoutSeconds: 30}})}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: { name: patient-probes }
spec: { policyName: patient-probes }
