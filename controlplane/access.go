package controlplane

import api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"

// A role is a right to call some procedures. Nobody holds the zero value.
type role string

const (
	// admin is held by admin.token, and through a RoleBinding.
	admin role = "admin"
	// auditor is held through a RoleBinding, and by every admin.
	auditor role = "auditor"
	// signedIn is held by every principal, and by no token.
	signedIn role = "signed-in"
	replica  role = "replica"
)

// access says who may call each procedure: the holders of any role listed.
// A procedure that is not here is not served.
var access = map[string][]role{
	api.ResourceServiceGetResourceProcedure:    {auditor},
	api.ResourceServiceListResourcesProcedure:  {auditor},
	api.ResourceServiceApplyResourcesProcedure: {admin},
	api.ResourceServiceDeleteResourceProcedure: {admin},

	api.SecretServiceSetSecretProcedure:    {admin},
	api.SecretServiceListSecretsProcedure:  {auditor},
	api.SecretServiceDeleteSecretProcedure: {admin},

	api.ReceiptServiceListReceiptsProcedure:   {auditor},
	api.ReceiptServiceFollowReceiptsProcedure: {auditor},
	api.ReceiptServiceTraceReceiptProcedure:   {auditor},
	api.ReceiptServiceGetReceiptProcedure:     {auditor},
	api.ReceiptServiceGetCheckpointProcedure:  {auditor},

	api.ActivityServiceCountDecisionsProcedure: {auditor},
	api.ActivityServiceMapCallsProcedure:       {auditor},

	api.LogServiceListChangesProcedure:      {auditor},
	api.LogServiceReadLogProcedure:          {auditor},
	api.LogServiceProveConsistencyProcedure: {auditor},
	api.LogServicePruneLogProcedure:         {admin},

	api.PolicyServiceExplainReceiptProcedure: {auditor},
	api.PolicyServiceReplayReceiptsProcedure: {auditor},
	api.PolicyServiceCheckCallsProcedure:     {auditor},

	api.RevocationServiceRevokeProcedure:          {admin},
	api.RevocationServiceLiftRevocationsProcedure: {admin},

	api.AccessServiceGetCallerProcedure:        {auditor, signedIn},
	api.AccessServiceSignOutProcedure:          {auditor, signedIn},
	api.AccessServiceRotateAdminTokenProcedure: {admin},

	api.KeyServiceListKeysProcedure:   {auditor},
	api.KeyServiceRotateKeysProcedure: {admin},

	api.ReplicaTokenServiceCreateReplicaTokenProcedure: {admin},
	api.ReplicaTokenServiceListReplicaTokensProcedure:  {auditor},
	api.ReplicaTokenServiceRevokeReplicaTokenProcedure: {admin},

	api.ConsoleServiceCreateConsoleLinkProcedure: {auditor, signedIn},

	api.ApprovalServiceListAccessRequestsProcedure:  {auditor, signedIn},
	api.ApprovalServiceGetAccessRequestProcedure:    {auditor, signedIn},
	api.ApprovalServiceAnswerAccessRequestProcedure: {signedIn, admin}, // It tells admin.token why it cannot answer.
	api.ApprovalServiceDeleteGrantProcedure:         {admin, signedIn},

	api.RosterServiceListReplicasProcedure: {auditor},

	api.ConnectionServiceListConnectionsProcedure:  {auditor, signedIn},
	api.ConnectionServiceDeleteConnectionProcedure: {admin, signedIn},

	api.ReplicaServiceWatchSnapshotsProcedure:    {replica},
	api.ReplicaServiceConfirmProcedure:           {replica},
	api.ReplicaServiceCommitProcedure:            {replica},
	api.ReplicaServiceProveExtensionProcedure:    {replica},
	api.ReplicaServiceLookUpOwnersProcedure:      {replica},
	api.ReplicaServiceLookUpRequestsProcedure:    {replica},
	api.ReplicaServiceCreateConnectionProcedure:  {replica},
	api.ReplicaServiceBorrowTokenProcedure:       {replica},
	api.ReplicaServiceGetTaskOriginProcedure:     {replica},
	api.ReplicaServiceGetTokenFamilyProcedure:    {replica},
	api.ReplicaServicePutTokenFamilyProcedure:    {replica},
	api.ReplicaServiceRevokeTokenFamilyProcedure: {replica},
	api.ReplicaServiceGetAttributesProcedure:     {replica},

	"/grpc.health.v1.Health/Check":                                   {auditor, signedIn, replica},
	"/grpc.health.v1.Health/Watch":                                   {auditor, signedIn, replica},
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo":      {auditor, signedIn, replica},
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": {auditor, signedIn, replica},
}
