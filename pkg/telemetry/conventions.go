package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	// The last version that has the GenAI and MCP conventions. They still change, so all are named here.
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/agentshim/agentshim/pkg/job"
)

// MCPRequest describes an MCP request; tool is empty unless it calls one.
func MCPRequest(method, tool string) []attribute.KeyValue {
	attributes := []attribute.KeyValue{semconv.McpMethodNameKey.String(method)}
	if tool != "" {
		attributes = append(attributes, semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(tool))
	}
	return attributes
}

// Messaging describes the sending or the processing of a job's work message.
func Messaging(operation, agent, jobID string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemKey.String("nats"), semconv.MessagingDestinationName(agent),
		semconv.MessagingOperationName(operation), semconv.MessagingOperationTypeKey.String(operation),
		semconv.MessagingMessageID(jobID), JobID(jobID),
	}
}

// JobID lets a trace be found by its job.
func JobID(id string) attribute.KeyValue { return attribute.String("agentshim.job.id", id) }

// AgentRequest describes a turn as it was asked for.
func AgentRequest(provider string, address job.Address, model string) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		semconv.GenAIOperationNameInvokeAgent, semconv.GenAIProviderNameKey.String(provider),
		semconv.GenAIAgentName(address.Agent), semconv.GenAIConversationID(address.ID),
	}
	if model != "" {
		attributes = append(attributes, semconv.GenAIRequestModel(model))
	}
	return attributes
}

// AgentResponse describes a turn as it ended.
func AgentResponse(model string, usage job.Usage) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.GenAIResponseModel(model),
		semconv.GenAIUsageInputTokensKey.Int64(usage.InputTokens),
		semconv.GenAIUsageCacheReadInputTokensKey.Int64(usage.CachedTokens),
		semconv.GenAIUsageOutputTokensKey.Int64(usage.OutputTokens),
	}
}

// ToolCall describes one of an agent's own tool calls.
func ToolCall(tool, callID string) []attribute.KeyValue {
	return []attribute.KeyValue{semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(tool), semconv.GenAIToolCallID(callID)}
}
