package api

// OptionsHeader may carry what the query of a gateway's URL does, in the same form. It is for clients whose URL must have no query.
const OptionsHeader = "Agentshim-Options"
